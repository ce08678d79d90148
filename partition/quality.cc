#include "partition/quality.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "partition/refine.h"

namespace cleave {
namespace {

int64_t Copies(const Adjacency& in_edges, const Owners& owners, int parts) {
  constexpr int kPartsAtOnce = 64;
  Adjacency::Reader lists(in_edges);
  int64_t copies = 0;
  for (int first = 0; first < parts; first += kPartsAtOnce) {
    std::vector<uint64_t> holders(owners.size());
    for (int32_t vertex = 0; vertex < in_edges.size(); ++vertex) {
      if (owners[vertex] < first || owners[vertex] >= first + kPartsAtOnce) continue;
      const uint64_t own = uint64_t{1} << (owners[vertex] - first);
      holders[vertex] |= own;
      for (const int32_t source : lists[vertex]) holders[source] |= own;
    }
    for (const uint64_t bits : holders) copies += std::popcount(bits);
  }
  return copies;
}

}  // namespace

double BalanceOf(std::span<const int64_t> loads) {
  const int64_t total = std::reduce(loads.begin(), loads.end());
  return total == 0 ? 1 : 1.0 * std::ranges::max(loads) * loads.size() / total;
}

PartitionQuality MeasurePartition(const Adjacency& in_edges, const Adjacency& simple,
                                  std::span<const Split> splits, const Owners& owners, int parts,
                                  const Effort& effort) {
  std::vector<int64_t> vertices(parts);
  std::vector<int64_t> edges(parts);
  std::vector<int64_t> training(parts);
  for (int32_t vertex = 0; vertex < in_edges.size(); ++vertex) {
    ++vertices[owners[vertex]];
    edges[owners[vertex]] += in_edges.Degree(vertex);
    if (splits[vertex] == Split::kTrain) ++training[owners[vertex]];
  }
  return {
      .edge_cut = 1.0 * CutWeight(simple, owners, effort) / std::max<int64_t>(1, simple.entries()),
      .vertex_balance = BalanceOf(vertices),
      .edge_balance = BalanceOf(edges),
      .train_balance = BalanceOf(training),
      .replication_factor = 1.0 * Copies(in_edges, owners, parts) / std::max(1, simple.size())};
}

Gaps MeasureGaps(const Adjacency& simple, std::span<const int32_t> positions) {
  Gaps gaps;
  if (simple.entries() == 0) return gaps;
  Adjacency::Reader lists(simple);
  for (int32_t vertex = 0; vertex < simple.size(); ++vertex) {
    int64_t largest = 0;
    for (const int32_t other : lists[vertex]) {
      const int64_t gap = std::abs(positions[vertex] - positions[other]);
      largest = std::max(largest, gap);
      if (other < vertex) continue;
      gaps.average += gap;
      gaps.mean_log2 += std::log2(gap);
    }
    gaps.bandwidth = std::max(gaps.bandwidth, largest);
    gaps.average_bandwidth += largest;
  }
  const double edges = simple.entries() / 2.0;
  gaps.average /= edges;
  gaps.mean_log2 /= edges;
  gaps.average_bandwidth /= simple.size();
  return gaps;
}

}  // namespace cleave
