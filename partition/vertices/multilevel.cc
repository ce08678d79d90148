#include "partition/refine.h"
#include "partition/vertices/coarsen.h"
#include "partition/vertices/partitioners.h"

namespace cleave {
namespace {

// METIS takes about a twentieth of a second for this many.
constexpr int64_t kSmallEntries = 1 << 18;
constexpr int kMostTries = 8;
constexpr int kRefiningRounds = 8;

// Limits a cluster to the weight by which a part may exceed the mean, so that it can still be moved
// to restore the balance.
std::vector<int64_t> ClusterBounds(const PartitionProblem& problem) {
  std::vector<int64_t> bounds = problem.weights.Totals();
  for (int64_t& bound : bounds) {
    bound = std::clamp<int64_t>(bound * (kImbalance - 1) / problem.parts, 1, INT32_MAX);
  }
  return bounds;
}

Owners Solve(const PartitionProblem& problem, int64_t effort_entries) {
  const auto& [graph, weights, parts, effort] = problem;
  const int64_t size = graph.entries() + graph.size();
  Owners owners;
  if (size > kSmallEntries || !FitsMetis(graph, effort)) {
    std::vector<int32_t> labels = Cluster(graph, weights, ClusterBounds(problem), effort);
    const Coarsened coarse = Contract(graph, weights, std::move(labels), effort);
    // A graph that barely shrinks would recurse for ever.
    constexpr double kLargestUsefulShare = 0.9;
    if (coarse.graph.size() < kLargestUsefulShare * graph.size()) {
      owners = coarse.Project(Solve({coarse.graph, coarse.weights, parts, effort}, effort_entries));
    }
  }
  if (owners.empty()) {
    owners =
        MetisPartition(problem, std::clamp<int64_t>(effort_entries / (size + 1), 1, kMostTries));
  }
  Rebalance(graph, weights, parts, effort, owners);
  Refine(graph, weights, parts, kRefiningRounds, effort, owners);
  return owners;
}

}  // namespace

Owners MultilevelPartition(const PartitionProblem& problem) {
  // Bounds the entries that all of METIS's tries may go through together.
  constexpr int64_t kLeastEntries = 4 * kSmallEntries;
  constexpr int64_t kEntriesDivisor = 16;
  return Solve(problem, std::max(kLeastEntries, problem.graph.entries() / kEntriesDivisor));
}

}  // namespace cleave
