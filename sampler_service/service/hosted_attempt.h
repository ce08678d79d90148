#pragma once

#include <prometheus/counter.h>

#include <array>
#include <atomic>
#include <memory>
#include <stop_token>
#include <vector>

#include "cleave/v1/sampler.grpc.pb.h"
#include "common/rpc/last_loaded.h"
#include "sampler_service/sampler.h"
#include "sampler_service/service/job_sampling.h"

namespace cleave {

using GraphPartCache = LastLoaded<const GraphPart, GraphPartVariant>;

struct SamplerMetrics {
  prometheus::Counter& batches;
  prometheus::Counter& sampled_edges;
};

// The Sampler of one attempt (one run of a job on one set of daemons), joined to the samplers of
// the other parts over gRPC. Receive and Claim are thread-safe; for the rest, see BatchSource.
class HostedAttempt final : public BatchSource {
 public:
  // `job` is the assignment's plan. Loads the part from the store, unless `parts` has it.
  // Everything here throws Aborted once `stop` is requested.
  HostedAttempt(const v1::Assignment& assignment, const JobPlan& job, const Processor& processor,
                GraphPartCache& parts, SamplerMetrics metrics, const std::stop_token& stop);

  const Batch& NextTraining() override;
  const Batch& NextChunk(BatchKind kind) override;
  Batch Evaluation(BatchKind kind) override;
  void BuildHalo(std::span<const int32_t> vertices, Batch& batch) override;
  void BuildAtTimes(std::span<const TimedVertex> targets, bool hides_held_out,
                    Batch& batch) override {
    sampler_.BuildAtTimes(targets, hides_held_out, batch);
  }

  // Takes a peer's frontier. Throws std::invalid_argument if the request does not fit this part.
  void Receive(const v1::SendFrontierRequest& request);

  // Reserves the batches of a kind for one stream. Throws std::invalid_argument if one has them.
  void Claim(v1::BatchKind kind);

  const v1::Assignment& assignment() const { return assignment_; }
  const JobPlan& job() const { return job_; }

 private:
  HostedAttempt(const v1::Assignment& assignment, const JobPlan& job, JobSampling&& sampling,
                const Processor& processor, GraphPartCache& parts, SamplerMetrics metrics,
                const std::stop_token& stop);

  void Send(const FrontierKey& key, const FrontierExchange::RowsByPart& wanted,
            const std::stop_token& stop);

  const v1::Assignment assignment_;
  const JobPlan job_;
  const SamplerMetrics metrics_;
  const std::shared_ptr<const GraphPart> graph_;
  std::vector<std::unique_ptr<v1::SamplerService::Stub>> peers_;  // By part.
  std::array<std::atomic_flag, v1::BatchKind_ARRAYSIZE> claimed_;
  FrontierExchange exchange_;
  Sampler sampler_;  // Last, since its thread uses the rest.
};

}  // namespace cleave
