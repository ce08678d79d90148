#include <numeric>
#include <utility>

#include "partition/orders/orders.h"
#include "partition/tally.h"

namespace cleave {
namespace {

// Each vertex in turn takes its community into the neighbouring one that gains most modularity.
class Communities {
 public:
  explicit Communities(const Adjacency& graph)
      : graph_(graph),
        lists_(graph),
        merged_into_(graph.size()),
        weighted_degrees_(graph.size()),
        next_(graph.size(), -1),
        last_(graph.size()),
        had_turn_(graph.size()),
        inherited_(graph.size()) {
    std::iota(merged_into_.begin(), merged_into_.end(), 0);
    std::iota(last_.begin(), last_.end(), 0);
    for (int32_t vertex = 0; vertex < graph.size(); ++vertex)
      weighted_degrees_[vertex] = graph.Degree(vertex);
  }

  void TakeTurn(int32_t vertex) {
    had_turn_[vertex] = true;
    const std::vector<WeightedNeighbor> inherited = std::exchange(inherited_[vertex], {});
    links_.Reset(graph_.Degree(vertex) + std::ssize(inherited));
    for (const int32_t other : lists_[vertex]) links_.Add(RootOf(other), 1);
    for (const auto [other, weight] : inherited) links_.Add(RootOf(other), weight);
    const double expected = static_cast<double>(weighted_degrees_[vertex]) / graph_.entries();
    std::pair<double, int32_t> best = {0, -1};
    links_.ForEach([&](int32_t other, int64_t weight) {
      const double gain = weight - expected * weighted_degrees_[other];
      if (other != vertex && gain > best.first) best = {gain, other};
    });
    if (best.second >= 0) Merge(vertex, best.second);
  }

  // Depth first through the tree of merges.
  Order Walk() const {
    Order order;
    for (int32_t root = 0; root < graph_.size(); ++root) {
      if (merged_into_[root] != root) continue;
      for (int32_t vertex = root; vertex >= 0; vertex = next_[vertex]) order.push_back(vertex);
    }
    return order;
  }

 private:
  using WeightedNeighbor =
      std::pair<int32_t, int32_t>;  // A vertex, and the edges to its community.

  int32_t RootOf(int32_t vertex) {
    while (merged_into_[vertex] != vertex) {
      vertex = merged_into_[vertex] = merged_into_[merged_into_[vertex]];
    }
    return vertex;
  }

  void Merge(int32_t vertex, int32_t into) {
    merged_into_[vertex] = into;
    weighted_degrees_[into] += weighted_degrees_[vertex];
    next_[std::exchange(last_[into], last_[vertex])] = vertex;
    if (had_turn_[into]) return;
    links_.ForEach([&](int32_t other, int64_t weight) {
      if (other == vertex || other == into) return;
      inherited_[into].emplace_back(other, std::min<int64_t>(weight, INT32_MAX));
    });
  }

  const Adjacency& graph_;
  Adjacency::Reader lists_;
  std::vector<int32_t> merged_into_;
  std::vector<int64_t> weighted_degrees_;  // A community's summed degrees.
  // A community is a linked list that begins at its root.
  std::vector<int32_t> next_;
  std::vector<int32_t> last_;
  std::vector<bool> had_turn_;
  std::vector<std::vector<WeightedNeighbor>> inherited_;
  Tally links_;
};

}  // namespace

Order RabbitOrder(const Adjacency& graph, const Effort& effort) {
  Communities communities(graph);
  for (const int32_t vertex : SortedBy(graph.size(), [&](int32_t v) { return graph.Degree(v); })) {
    effort.CheckStop();
    communities.TakeTurn(vertex);
  }
  return communities.Walk();
}

}  // namespace cleave
