#pragma once

// Which vertices a batch computes outputs for (PyG's seed nodes). Results are rows of one part.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sampler_service/graph_part.h"
#include "sampler_service/sampler_options.h"

namespace cleave {

// The range, [first, second), that this replica takes of a batch's `count` targets.
std::pair<size_t, size_t> ReplicaRange(const SamplerOptions& options, size_t count);

// Whether an evaluation of this kind has the whole graph as its targets, so that all layers have
// the same edges.
bool EvaluatesEveryVertex(const SamplerOptions& options, BatchKind kind);

// This part's and this replica's targets in validation or prediction.
std::vector<int32_t> EvaluatedRows(const GraphPart& graph, const SamplerOptions& options,
                                   BatchKind kind);

// Nothing unless the targets are edges. The references must outlive it.
std::optional<LinkBatcher> MakeLinkBatcher(const GraphPart& graph, const SamplerOptions& options,
                                           FrontierExchange& exchange);

// Deals the training vertices out to steps, in a new order each epoch. Every sampler shuffles all
// of them alike and keeps its own, so a step's targets do not depend on the layout. One thread at a
// time uses it.
class TrainingTargets {
 public:
  // The arguments must outlive it.
  TrainingTargets(std::span<const GraphPart::Target> training, const SamplerOptions& options)
      : training_(training), options_(options) {}

  // How many targets the step has over all workers. An epoch's last step may be short.
  int64_t GlobalCount(int64_t step) const;
  std::vector<int32_t> Rows(int64_t step, int64_t micro_batch);

 private:
  int64_t StepsPerEpoch() const;
  // Where the step's targets begin in its epoch's order.
  int64_t FirstOf(int64_t step) const { return step % StepsPerEpoch() * options_.batch_size; }

  const std::span<const GraphPart::Target> training_;
  const SamplerOptions& options_;
  int64_t epoch_ = -1;
  std::vector<int32_t> epoch_rows_;
};

}  // namespace cleave
