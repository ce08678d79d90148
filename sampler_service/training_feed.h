#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "common/graph/prefetcher.h"
#include "sampler_service/batch_builder.h"
#include "sampler_service/link_batches.h"
#include "sampler_service/targets.h"

namespace cleave {

// Builds one part's training batches in order, on its own thread, from its construction on.
class TrainingFeed {
 public:
  // `context` must outlive it.
  explicit TrainingFeed(const SamplerContext& context);

  // For one thread at a time. The batch stays valid for `options.prefetch.held` calls. Throws
  // Aborted on `stop`, whatever building it threw, and std::out_of_range after the last step.
  const Batch& Next(const std::stop_token& stop) { return prefetcher_.Next(stop); }

 private:
  void Fill(int64_t first, std::span<Batch> batches, const std::stop_token& stop);
  // These two set the batch's `global_targets`, and return the rows that its last layer computes.
  std::vector<int32_t> ChooseVertices(int64_t index, Batch& batch);
  std::vector<int32_t> ChooseLinks(int64_t step, Batch& batch, const std::stop_token& stop);
  void DiscountRepeatedEdges(Batch& micro_batch);

  const GraphPart& graph_;
  const SamplerOptions& options_;
  BatchBuilder builder_;
  TrainingTargets targets_;
  std::optional<LinkBatcher> links_;  // Only if links are trained, in place of `targets_`.
  // By layer and row: whether it was a destination in an earlier micro-batch of this step.
  std::vector<bool> sampled_for_;
  Prefetcher prefetcher_;  // Last, since its thread uses the rest.
};

}  // namespace cleave
