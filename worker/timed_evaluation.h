#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/graph/batch.h"
#include "worker/collectives/collectives.h"
#include "worker/timeline.h"

namespace cleave {

// Deals out a temporal job's evaluation in batches. Neighbourhoods at different cut-offs share
// little, so it cannot go a layer at a time, and takes a chunk of targets through all layers.
// Every worker makes the same calls.
class TimedEvaluation {
 public:
  // A batch of this worker's targets, which may be none, and the index of each among those wanted.
  using TakeBatch = std::function<void(Batch& batch, std::span<const int32_t> indices)>;

  // The references must outlive it.
  TimedEvaluation(const Timeline& timeline, BatchSource& batches, Collectives& collectives,
                  const std::shared_ptr<Stream>& stream, int layers)
      : timeline_(timeline), batches_(batches), collectives_(collectives), batch_(stream, layers) {}

  const Timeline& timeline() const { return timeline_; }
  Collectives& collectives() const { return collectives_; }

  // Each of `wanted` comes to exactly one worker.
  void ForEachBatch(std::span<const TimedVertex> wanted, bool hides_held_out,
                    const TakeBatch& take);

 private:
  // Doubles or halves `targets_at_once_`, so that a batch has about the timeline's chunk size.
  void AdaptToBatch(int64_t targets);

  const Timeline& timeline_;
  BatchSource& batches_;
  Collectives& collectives_;
  Batch batch_;
  // Few at first, since with every neighbour one target may reach much of the graph.
  int64_t targets_at_once_ = 16;
};

}  // namespace cleave
