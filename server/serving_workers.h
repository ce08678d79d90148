#pragma once

#include <grpcpp/server_context.h>

#include <functional>
#include <mutex>
#include <string>

#include "cleave/v1/worker.grpc.pb.h"
#include "server/relay.h"
#include "server/served_models.h"
#include "server/serving_metrics.h"
#include "server/serving_placement.h"

namespace cleave {

// Has a worker without a job compute a request. It loads the model there if need be, and turns to
// another worker if that one has died. Thread-safe.
class ServingWorkers {
 public:
  // What one request runs on. It outlives Compute.
  struct Call {
    const grpc::ServerContext& context;
    const v1::Daemon& store;
    const ServedModel& model;
    // Gives the model.safetensors, which then lasts as long as this. Only called for a load.
    std::function<absl::StatusOr<std::string_view>()> weights;
  };

  // The references must outlive it.
  ServingWorkers(Coordinator& coordinator, ServingMetrics& metrics)
      : coordinator_(coordinator), metrics_(metrics) {}

  // Fills in the request's assignment. RESOURCE_EXHAUSTED if no worker is free within ten seconds.
  absl::StatusOr<v1::ComputeResponse> Compute(const Call& call, v1::ComputeRequest request);

 private:
  // One try. `loaded` is set if it went as far as sending the model.
  absl::StatusOr<v1::ComputeResponse> ComputeOn(const IdlePair& pair, const Call& call,
                                                v1::ComputeRequest& request, bool& loaded);
  // Asks a worker that may have the model already.
  absl::StatusOr<v1::ComputeResponse> Ask(const IdlePair& pair, const Call& call,
                                          const v1::ComputeRequest& request);
  absl::StatusOr<v1::ComputeResponse> Load(const IdlePair& pair, const Call& call,
                                           v1::ComputeRequest request);
  // Whether the pair has fallen silent while another that could take the call has not.
  bool ShouldLeave(const IdlePair& pair, const Call& call);

  Coordinator& coordinator_;
  ServingMetrics& metrics_;
  DaemonChannels channels_;
  std::mutex mutex_;  // For the placement.
  ServingPlacement placement_;
};

}  // namespace cleave
