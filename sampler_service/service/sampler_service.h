#pragma once

#include <prometheus/registry.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "cleave/v1/membership.pb.h"
#include "cleave/v1/sampler.grpc.pb.h"
#include "sampler_service/service/client_sampling.h"
#include "sampler_service/service/hosted_attempt.h"

namespace cleave {

// The sampler daemon's gRPC service, which sampler.proto describes. It runs as a program of its
// own, or inside a worker's process. Thread-safe.
class SamplerService final : public v1::SamplerService::Service {
 public:
  using FreeMemory = std::function<void(const v1::Assignment&, const JobPlan&)>;

  // It samples on SamplingProcessorFor(processor), which is the CPU if the device has no builder.
  // A job's plan may leave some of the processor's threads to a worker in this process.
  SamplerService(const Processor& processor, prometheus::Registry& metrics);

  // What a sampler registers with. It times the processor.
  static v1::Daemon Describe(const Processor& processor);

  // How a worker in the same process gets its batches, as pointers. Null if the attempt is not
  // hosted here.
  std::shared_ptr<HostedAttempt> Hosted(const v1::Attempt& attempt);

  // The same for halos outside any job. Loads the graph, unless the last call or job has.
  std::shared_ptr<HostedAttempt> Standby(const v1::Assignment& assignment);

  // Has `free_memory` run before each attempt's part is loaded, so that a worker in this process
  // can drop what it has cached. Call it before serving.
  void BeforeLoading(FreeMemory free_memory) { free_memory_ = std::move(free_memory); }

  grpc::Status ComputeLayout(grpc::ServerContext* context, const v1::ComputeLayoutRequest* request,
                             grpc::ServerWriter<v1::ComputeLayoutResponse>* writer) override;
  grpc::Status HostAttempt(grpc::ServerContext* context, const v1::HostAttemptRequest* request,
                           grpc::ServerWriter<v1::HostAttemptResponse>* writer) override;
  grpc::Status SendFrontier(grpc::ServerContext* context, const v1::SendFrontierRequest* request,
                            v1::SendFrontierResponse* response) override;
  grpc::Status StreamBatches(grpc::ServerContext* context, const v1::StreamBatchesRequest* request,
                             grpc::ServerWriter<v1::StreamBatchesResponse>* writer) override;
  grpc::Status DrawSubgraphs(grpc::ServerContext* context, const v1::DrawSubgraphsRequest* request,
                             grpc::ServerWriter<v1::DrawSubgraphsResponse>* writer) override;

 private:
  void StreamHalo(const v1::StreamBatchesRequest& request,
                  const std::function<void(const v1::StreamBatchesResponse&)>& write);
  // Throws Aborted where Hosted is null.
  std::shared_ptr<HostedAttempt> Find(const v1::Attempt& attempt);

  const Processor processor_;
  const SamplerMetrics metrics_;
  FreeMemory free_memory_;
  GraphPartCache parts_;
  ClientSampling clients_;
  std::mutex mutex_;
  // By job and attempt number. One may be winding down while the next loads.
  std::map<std::pair<std::string, int64_t>, std::shared_ptr<HostedAttempt>> hosted_;
  std::mutex standby_mutex_;
  std::shared_ptr<HostedAttempt> standby_;
};

}  // namespace cleave
