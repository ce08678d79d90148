#include "partition/vertices/partitioners.h"

namespace cleave {

void PlaceByNeighbors(const PartitionProblem& problem, Owners& owners) {
  // In the second pass, each vertex sees the new vertices that came after it.
  constexpr int kRounds = 2;
  Loads loads(problem.weights, problem.parts, {});
  std::vector<int32_t> added;
  for (int32_t vertex = 0; vertex < problem.graph.size(); ++vertex) {
    if (owners[vertex] < 0) {
      added.push_back(vertex);
    } else {
      loads.Add(vertex, owners[vertex]);
    }
  }
  Adjacency::Reader lists(problem.graph);
  std::vector<int64_t> pull(problem.parts);
  for (int round = 0; round < kRounds; ++round) {
    for (const int32_t vertex : added) {
      if (owners[vertex] >= 0) loads.Add(vertex, owners[vertex], -1);
      std::ranges::fill(pull, 0);
      const Adjacency::List list = lists[vertex];
      for (size_t i = 0; i < list.size(); ++i) {
        if (const int32_t part = owners[list.neighbors[i]]; part >= 0) pull[part] += list.Weight(i);
      }
      const auto most = std::ranges::max_element(pull);
      owners[vertex] =
          *most > 0 ? static_cast<int32_t>(most - pull.begin()) : loads.Emptiest(vertex);
      loads.Add(vertex, owners[vertex]);
    }
  }
}

}  // namespace cleave
