#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/edge_split.h"
#include "sampler_service/selective_sampling.h"

namespace cleave {

// The edges that a whole job trains on. Every sampler has them all, since each must exclude the
// whole batch's edges from its messages, and not only its own share.
struct TrainingEdges {
  struct Edge {
    int32_t source;
    int32_t destination;
    int32_t type;
    int32_t place;  // As in TypedEdge.
    int64_t time;
  };

  // Throws std::invalid_argument if there are none, or if a temporal job's split mixes the times.
  TrainingEdges(const EdgeSplit& split, const ScanEdges& scan);

  bool temporal;
  bool has_timeless_messages = false;  // Whether any edge of the graph lacks a time.
  std::vector<Edge> edges;             // If temporal, by time.
  int64_t before = kEndOfTime;         // If temporal, the time of the earliest held-out edge.
};

struct LinkOptions {
  std::shared_ptr<const TrainingEdges> training;  // Null unless the targets are edges.
  int negatives = 1;                              // Or kAllNegatives, or 0 in an edge task.
  // If not 0, an epoch is divided evenly into this many steps, whatever the size of a batch.
  int64_t steps_per_epoch = 0;
};

// Chooses each step's target edges and their negatives, as PyG's LinkNeighborLoader does, and
// arranges a part's share of them: the edges whose destinations it owns. It works on the host, and
// one thread at a time uses it.
class LinkBatcher {
 public:
  // Takes the positions of other parts' vertices that this one needs, ascending. Fills in the
  // fragment's counts, and returns the rows that those parts need.
  using Exchange = std::function<std::vector<int32_t>(std::span<const int32_t>, Fragment&)>;

  // The references must outlive it.
  LinkBatcher(const GraphPart& graph, const GraphTypes& types, const LinkOptions& options,
              int64_t seed, int64_t batch_size, const std::shared_ptr<Stream>& stream);

  // Chooses a step's edges, and returns how many the whole batch has.
  int64_t Choose(int64_t step);
  // What that step must not sample. Valid until the next Choose.
  const Exclusions& exclusions() const { return exclusions_; }
  // Takes this part's edges among the batch's [begin, end). Returns the rows to compute for them.
  std::vector<int32_t> Arrange(int64_t begin, int64_t end, const Exchange& exchange,
                               LinkTargets& links) const;

 private:
  struct Lists;

  int64_t StepsPerEpoch() const;
  // The place among the edges at which one of an epoch's batches starts.
  int64_t StartOf(int64_t slice) const;
  void ExcludeBatch();
  void AddTarget(int64_t place, Lists& lists) const;

  const GraphPart& graph_;
  const GraphTypes& types_;
  const LinkOptions& options_;
  const int64_t seed_;
  const int64_t batch_size_;
  // Whether each batch is a slice of time, and sees only older edges.
  bool in_time_order_ = false;
  // Whether the batch's pairs must be excluded one by one, because times do not cover them.
  bool excludes_batch_ = true;
  int64_t step_ = 0;
  std::vector<TrainingEdges::Edge> batch_;
  Array<int32_t> excluded_destinations_;
  Array<int32_t> excluded_sources_;
  Exclusions exclusions_;
};

}  // namespace cleave
