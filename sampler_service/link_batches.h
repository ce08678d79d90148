#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/edge_split.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/training_edges.h"

namespace cleave {

struct LinkOptions {
  std::shared_ptr<const TrainingEdges> training;  // Null unless the targets are edges.
  int negatives = 1;                              // Or kAllNegatives, or 0 in an edge task.
  // If not 0, an epoch is divided evenly into this many steps, whatever the size of a batch.
  int64_t steps_per_epoch = 0;
  bool shares_sample = false;  // Whether sampled negatives are the batch's, and not each edge's.
};

// Chooses each step's target edges and their negatives, as PyG's LinkNeighborLoader does, and
// arranges a part's share of them: the edges whose destinations it owns. It works on the host, and
// one thread at a time uses it.
//
// In a temporal job, an edge's source is taken as it was just before the edge, and so are its
// destination and its own negatives. Shared negatives need one cut-off, so there a batch comes from
// one period of the training edges, and all its candidates are as they were at the period's start.
class LinkBatcher {
 public:
  // Returns the source number of each of a batch's ends, and gives the fragment its counts of
  // sources and its shuffle index.
  using NumberEnds = std::function<std::vector<int32_t>(std::span<const TimedVertex>, Fragment&)>;

  // The references must outlive it.
  LinkBatcher(const GraphPart& graph, const GraphTypes& types, const LinkOptions& options,
              FrontierExchange& exchange, int64_t seed, int64_t batch_size)
      : graph_(graph),
        types_(types),
        options_(options),
        exchange_(exchange),
        seed_(seed),
        batch_size_(batch_size) {}

  // Chooses a step's edges, and returns how many the whole batch has. Every sampler gets them all
  // from the others, since it must exclude them all from its messages, and not only its own share.
  int64_t Choose(int64_t step, const std::stop_token& stop);
  // As for a held-out pair, any edge between a target's two ends could give the answer away. These
  // are the batch's pairs, both ways round and sorted.
  std::span<const std::pair<int32_t, int32_t>> excluded_pairs() const { return excluded_; }
  // Takes this part's edges among the batch's [begin, end).
  void Arrange(int64_t begin, int64_t end, const NumberEnds& number, LinkTargets& links) const;

 private:
  struct Lists;

  bool SharesNegatives() const;
  int64_t StepsPerEpoch() const;
  // The place among the edges at which one of an epoch's batches starts.
  int64_t StartOf(int64_t slice) const;
  int64_t CutoffFor(int64_t time) const;
  // The batch's negatives of one vertex type, ascending.
  std::vector<int32_t> SharedNegatives(int type) const;
  void AddTarget(int64_t place, std::span<const int32_t> shared, Lists& lists) const;

  const GraphPart& graph_;
  const GraphTypes& types_;
  const LinkOptions& options_;
  FrontierExchange& exchange_;
  const int64_t seed_;
  const int64_t batch_size_;
  int64_t step_ = 0;
  // The times of the first and the last edge that the batch was chosen among.
  int64_t period_start_ = 0;
  int64_t period_end_ = 0;
  std::vector<TrainingEdges::Edge> batch_;
  std::vector<std::pair<int32_t, int32_t>> excluded_;
};

}  // namespace cleave
