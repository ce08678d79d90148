#include "sampler_service/host_lists.h"

#include <algorithm>
#include <numeric>

namespace cleave {

void TransposeLists(std::span<const int64_t> offsets, std::span<const int32_t> sources,
                    std::span<int64_t> out_offsets, int64_t* out_edges, int32_t* out_destinations) {
  // Each entry starts as the end of its source's list, which is filled from the back.
  std::ranges::fill(out_offsets, 0);
  for (const int32_t source : sources) ++out_offsets[source];
  std::partial_sum(out_offsets.begin(), out_offsets.end(), out_offsets.begin());
  for (auto list = static_cast<int32_t>(offsets.size()) - 2; list >= 0; --list) {
    for (int64_t edge = offsets[list + 1] - 1; edge >= offsets[list]; --edge) {
      const int64_t slot = --out_offsets[sources[edge]];
      out_edges[slot] = edge;
      out_destinations[slot] = list;
    }
  }
}

void TransposeOnHost(Fragment& fragment) {
  const int64_t edges = fragment.sources.size();
  const int64_t count = fragment.source_count() + 1;
  TransposeLists(std::span(fragment.offsets.data(), fragment.offsets.size()),
                 std::span(fragment.sources.data(), edges),
                 std::span(fragment.out_offsets.Resize(count), count),
                 fragment.out_edges.Resize(edges), fragment.out_destinations.Resize(edges));
}

void HostLists::CopyTo(Fragment& fragment) const {
  fragment.offsets.Assign(offsets);
  fragment.sources.Assign(sources);
  std::vector<int64_t> out_offsets(fragment.source_count() + 1);
  std::vector<int64_t> out_edges(sources.size());
  std::vector<int32_t> out_destinations(sources.size());
  TransposeLists(offsets, sources, out_offsets, out_edges.data(), out_destinations.data());
  fragment.out_offsets.Assign(out_offsets);
  fragment.out_edges.Assign(out_edges);
  fragment.out_destinations.Assign(out_destinations);
}

}  // namespace cleave
