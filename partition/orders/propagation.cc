#include "partition/propagation.h"

#include <numeric>
#include <utility>

#include "partition/orders/orders.h"

namespace cleave {

Order PropagationOrder(const Adjacency& graph, const Effort& effort) {
  constexpr int kRounds = 4;
  // A community shows in a few of a vertex's neighbours. Lists are ascending, so the first few are
  // those that other vertices look at too, and labels spread the faster for it.
  constexpr size_t kMostNeighbors = 16;
  std::vector<int32_t> labels(graph.size());
  std::iota(labels.begin(), labels.end(), 0);
  const auto commonest = [&](int32_t vertex, Adjacency::Reader& lists, Tally& tally) {
    const std::span neighbors = lists[vertex].neighbors;
    tally.Count({neighbors.first(std::min(neighbors.size(), kMostNeighbors)), {}}, labels,
                graph.size());
    // Of equals, the label of the vertex with most edges.
    std::pair<int64_t, int32_t> best = {0, 0};
    int32_t chosen = -1;
    tally.ForEach([&](int32_t label, int64_t count) {
      if (count < best.first || std::pair(count, graph.Degree(label)) <= best) return;
      best = {count, graph.Degree(label)};
      chosen = label;
    });
    return chosen;
  };
  for (int round = 0; round < kRounds; ++round) {
    Propagate(graph, effort, commonest, [&](int32_t vertex, int32_t label) {
      return std::exchange(labels[vertex], label) != label;
    });
  }
  return SortedBy(graph.size(), [&](int32_t vertex) { return labels[vertex]; });
}

}  // namespace cleave
