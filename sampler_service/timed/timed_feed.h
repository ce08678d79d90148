#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "common/graph/prefetcher.h"
#include "sampler_service/link_batches.h"
#include "sampler_service/targets.h"
#include "sampler_service/timed/timed_builder.h"

namespace cleave {

// TrainingFeed's counterpart in a temporal job.
class TimedFeed {
 public:
  // `context` must outlive it.
  explicit TimedFeed(const SamplerContext& context);

  const Batch& Next(const std::stop_token& stop) { return prefetcher_.Next(stop); }

 private:
  void Fill(int64_t first, std::span<Batch> batches, const std::stop_token& stop);
  // These two set the batch's `global_targets`, and start the builder's frontier.
  void ChooseVertices(int64_t index, Batch& batch);
  void ChooseLinks(int64_t step, Batch& batch, const std::stop_token& stop);

  const SamplerOptions& options_;
  const std::shared_ptr<Stream> stream_;
  TimedBuilder builder_;
  // Each has a target's number in place of both its vertex and its row.
  const std::vector<GraphPart::Target> training_;
  TrainingTargets targets_;
  std::optional<LinkBatcher> links_;  // Only if links are trained, in place of `targets_`.
  HiddenEdges hidden_ = {.held_out = true};
  Prefetcher prefetcher_;  // Last, since its thread uses the rest.
};

}  // namespace cleave
