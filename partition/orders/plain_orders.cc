// The orders that one sort, one traversal or one partition gives.

#include <utility>

#include "partition/orders/orders.h"
#include "partition/tally.h"
#include "partition/vertices/partitioners.h"

namespace cleave {
namespace {

bool IsHub(const Adjacency& graph, int32_t vertex) {
  return int64_t{graph.Degree(vertex)} * graph.size() > graph.entries();
}

// Starts each component at the first of `roots` in it.
Order BreadthFirst(const Adjacency& graph, const Order& roots, bool lower_degrees_first) {
  Adjacency::Reader lists(graph);
  std::vector<bool> seen(graph.size());
  Order order;
  order.reserve(graph.size());
  const auto reach = [&](int32_t vertex) {
    if (!seen[vertex]) order.push_back(vertex);
    seen[vertex] = true;
  };
  for (size_t next = 0; const int32_t root : roots) {
    for (reach(root); next < order.size(); ++next) {
      const size_t earlier = order.size();
      for (const int32_t other : lists[order[next]]) reach(other);
      if (!lower_degrees_first) continue;
      std::ranges::sort(std::span(order).subspan(earlier), {},
                        [&](int32_t vertex) { return std::pair(graph.Degree(vertex), vertex); });
    }
  }
  return order;
}

}  // namespace

std::vector<int32_t> PositionsIn(const Order& order) {
  std::vector<int32_t> positions(order.size());
  for (int32_t position = 0; const int32_t vertex : order) positions[vertex] = position++;
  return positions;
}

Order RandomOrder(const Adjacency& graph, const Effort& /*effort*/) {
  // A stream of its own, or the order would correlate with the hash partitioner's parts.
  const KeyedRandom random = LayoutRandom().With(-1);
  return SortedBy(graph.size(), [&](int32_t vertex) { return random.With(vertex).key(); });
}

Order DegreeOrder(const Adjacency& graph, const Effort& /*effort*/) {
  return SortedBy(graph.size(), [&](int32_t vertex) { return -graph.Degree(vertex); });
}

Order HubSortOrder(const Adjacency& graph, const Effort& /*effort*/) {
  return SortedBy(graph.size(),
                  [&](int32_t vertex) { return IsHub(graph, vertex) ? -graph.Degree(vertex) : 0; });
}

Order HubClusterOrder(const Adjacency& graph, const Effort& /*effort*/) {
  return SortedBy(graph.size(), [&](int32_t vertex) { return !IsHub(graph, vertex); });
}

Order BfsOrder(const Adjacency& graph, const Effort& effort) {
  return BreadthFirst(graph, DegreeOrder(graph, effort), /*lower_degrees_first=*/false);
}

Order DfsOrder(const Adjacency& graph, const Effort& effort) {
  Adjacency::Reader lists(graph);
  std::vector<bool> seen(graph.size());
  Order order;
  std::vector<std::span<const int32_t>> untried;
  const Order roots = DegreeOrder(graph, effort);
  for (untried.emplace_back(roots); !untried.empty();) {
    std::span<const int32_t>& rest = untried.back();
    while (!rest.empty() && seen[rest.front()]) rest = rest.subspan(1);
    if (rest.empty()) {
      untried.pop_back();
      continue;
    }
    order.push_back(rest.front());
    seen[order.back()] = true;
    untried.push_back(lists[order.back()].neighbors);
  }
  return order;
}

Order RcmOrder(const Adjacency& graph, const Effort& /*effort*/) {
  const Order roots = SortedBy(graph.size(), [&](int32_t vertex) { return graph.Degree(vertex); });
  Order order = BreadthFirst(graph, roots, /*lower_degrees_first=*/true);
  std::ranges::reverse(order);
  return order;
}

Order LdgOrder(const Adjacency& graph, const Effort& effort) {
  constexpr int32_t kBinSize = 64;
  const int32_t bins = graph.size() / kBinSize + 1;
  std::vector<int32_t> bin_of(graph.size(), bins);
  std::vector<int32_t> spare(bins, kBinSize);
  spare.push_back(0);
  Adjacency::Reader lists(graph);
  Tally pulls;
  // A vertex with no neighbour in an unfilled bin goes to the bins round-robin, which approximates
  // the emptiest.
  int32_t turn = 0;
  for (const int32_t vertex : BfsOrder(graph, effort)) {
    pulls.Count(lists[vertex], bin_of, bins + 1);
    std::pair<int64_t, int32_t> best = {0, 0};
    pulls.ForEach(
        [&](int32_t bin, int64_t pull) { best = std::max(best, {pull * spare[bin], bin}); });
    while (best.first == 0) {
      best = {spare[turn], turn};
      turn = (turn + 1) % bins;
    }
    bin_of[vertex] = best.second;
    --spare[best.second];
  }
  return SortedBy(graph.size(), [&](int32_t vertex) { return bin_of[vertex]; });
}

Order MetisOrder(const Adjacency& graph, const Effort& effort) {
  const Weights weights(graph.size(), 1, 1);
  constexpr int kVerticesPerPart = 128;
  constexpr int kMostParts = 2048;
  const PartitionProblem problem{
      graph, weights, std::clamp(graph.size() / kVerticesPerPart, 1, kMostParts), effort};
  const Owners owners =
      FitsMetis(graph, effort) ? MetisPartition(problem) : MultilevelPartition(problem);
  return SortedBy(graph.size(), [&](int32_t vertex) { return owners[vertex]; });
}

}  // namespace cleave
