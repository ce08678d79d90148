// The partitioners that look at one neighbourhood at a time.

#include "partition/orders/orders.h"
#include "partition/propagation.h"
#include "partition/vertices/coarsen.h"
#include "partition/vertices/partitioners.h"

namespace cleave {
namespace {

// Gives each vertex within `hops` of a seed, that has no block yet, the block of the nearest.
void GrowBlocks(const Adjacency& graph, std::vector<int32_t> frontier, int hops,
                std::vector<int32_t>& blocks) {
  Adjacency::Reader lists(graph);
  for (const int32_t seed : frontier) blocks[seed] = seed;
  for (int hop = 0; hop < hops; ++hop) {
    std::vector<int32_t> next;
    for (const int32_t vertex : frontier) {
      for (const int32_t other : lists[vertex]) {
        if (blocks[other] >= 0) continue;
        blocks[other] = blocks[vertex];
        next.push_back(other);
      }
    }
    frontier = std::move(next);
  }
}

}  // namespace

Owners HashPartition(int32_t vertices, int parts) {
  const KeyedRandom random = LayoutRandom();
  Owners owners(vertices);
  for (int32_t vertex = 0; vertex < vertices; ++vertex)
    owners[vertex] = random.Below(parts, vertex);
  return owners;
}

Owners LdgPartition(const PartitionProblem& problem, std::span<const int32_t> stream) {
  const auto& [graph, weights, parts, effort] = problem;
  const int undecided = parts;
  Owners owners(graph.size(), undecided);
  Loads loads(weights, parts, {});
  Adjacency::Reader lists(graph);
  Tally pulls;
  for (int32_t turn = 0; turn < graph.size(); ++turn) {
    effort.CheckStop();
    const int32_t vertex = stream.empty() ? turn : stream[turn];
    pulls.Count(lists[vertex], owners, parts + 1);
    std::pair<double, int> best = {0, -1};
    pulls.ForEach([&](int part, int64_t pull) {
      if (part == undecided || !loads.Fits(vertex, part)) return;
      best = std::max(best, {pull * (1 - loads.Fullness(vertex, part)), part});
    });
    owners[vertex] = best.second >= 0 ? best.second : loads.Emptiest(vertex);
    loads.Add(vertex, owners[vertex]);
  }
  return owners;
}

Owners SpinnerPartition(const PartitionProblem& problem) {
  constexpr int kMostRounds = 40;
  const auto& [graph, weights, parts, effort] = problem;
  Owners owners = HashPartition(graph.size(), parts);
  Loads loads(weights, parts, owners);
  const auto propose = [&](int32_t vertex, Adjacency::Reader& lists, Tally& pulls) {
    pulls.Count(lists[vertex], owners, parts);
    double total = 0;
    pulls.ForEach([&](int, int64_t pull) { total += pull; });
    if (total == 0) return -1;
    const int own = owners[vertex];
    std::pair<double, int> best = {pulls[own] / total - loads.Fullness(vertex, own), -1};
    pulls.ForEach([&](int part, int64_t pull) {
      if (part == own || !loads.Fits(vertex, part)) return;
      best = std::max(best, {pull / total - loads.Fullness(vertex, part), part});
    });
    return best.second;
  };
  const auto commit = [&](int32_t vertex, int part) {
    if (!loads.Fits(vertex, part)) return false;
    loads.Move(vertex, part, owners);
    return true;
  };
  for (int round = 0; round < kMostRounds; ++round) {
    // It has converged once a round moves at most one vertex in this many.
    constexpr int kVerticesPerMove = 500;
    if (Propagate(graph, effort, propose, commit) <= graph.size() / kVerticesPerMove) break;
  }
  return owners;
}

Owners ByteGnnPartition(const PartitionProblem& problem, std::span<const int32_t> seeds, int hops) {
  const auto& [graph, weights, parts, effort] = problem;
  std::vector<int32_t> labels(graph.size(), -1);
  GrowBlocks(graph, {seeds.begin(), seeds.end()}, hops, labels);
  for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
    if (labels[vertex] < 0) GrowBlocks(graph, {vertex}, 1, labels);
  }
  const Coarsened blocks = Contract(graph, weights, std::move(labels), effort);
  std::vector<int32_t> sizes(blocks.graph.size());
  for (const int32_t block : blocks.cluster_of) ++sizes[block];
  const Order largest_first =
      SortedBy(blocks.graph.size(), [&](int32_t block) { return -sizes[block]; });
  return blocks.Project(LdgPartition({blocks.graph, blocks.weights, parts, effort}, largest_first));
}

}  // namespace cleave
