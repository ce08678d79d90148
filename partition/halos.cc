#include "partition/halos.h"

#include <bit>

#include "common/graph/waiting.h"

namespace cleave {

std::vector<HaloSizes> MeasureHalos(const Adjacency& in_edges, const Owners& owners, int parts,
                                    int hops, const Effort& effort) {
  constexpr int kAtOnce = 64;
  std::vector halos(parts, HaloSizes{std::vector<int64_t>(hops + 1), std::vector<int64_t>(hops)});
  // For each vertex, a bit for each part whose halo has it.
  std::vector<uint64_t> within(owners.size());
  for (int first = 0; first < parts; first += kAtOnce) {
    std::ranges::transform(owners, within.begin(), [first](int32_t owner) {
      return owner >= first && owner < first + kAtOnce ? uint64_t{1} << (owner - first) : 0;
    });
    for (int hop = 0; hop <= hops; ++hop) {
      ThrowIfStopped(effort.stop);
      std::vector<uint64_t> further = within;
      Adjacency::Reader sources(in_edges);
      for (int32_t vertex = 0; vertex < in_edges.size(); ++vertex) {
        for (uint64_t bits = within[vertex]; bits != 0; bits &= bits - 1) {
          HaloSizes& halo = halos[first + std::countr_zero(bits)];
          ++halo.vertices[hop];
          if (hop < hops) halo.in_edges[hop] += in_edges.Degree(vertex);
        }
        if (hop == hops || within[vertex] == 0) continue;
        for (const int32_t source : sources[vertex]) further[source] |= within[vertex];
      }
      within.swap(further);
    }
  }
  return halos;
}

}  // namespace cleave
