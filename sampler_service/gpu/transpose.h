#pragma once

// The GPU's FragmentBuilder::Transpose.

#include <cstdint>
#include <span>

#include "sampler_service/gpu/group_layout.h"
#include "sampler_service/gpu/sampling_grid.h"

namespace cleave {

// One stable sort by batch and source lists the edges of all fragments.
template <typename Grid>
void TransposeFragments(Grid& grid, std::span<Draft> drafts, BuilderScratch& scratch) {
  const auto offsets = ViewEach(drafts, &Fragment::offsets);
  const auto sources = ViewEach(drafts, &Fragment::sources);
  const Segments edges = sources.segments;
  // A key is a place in the `out_offsets` of the group.
  const Segments keys = SegmentsOf(
      edges.batches, [&](int batch) { return drafts[batch].fragment().source_count() + 1; });
  const PairSort sort(edges.total(), keys.total(), scratch);
  const PairSort::Pairs unsorted = sort.input;
  grid.ForEachThread(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
    const int batch = edges.BatchAt(i);
    unsorted.keys[i] = static_cast<uint32_t>(keys.starts[batch] + sources[i]);
    unsorted.values[i] = static_cast<uint32_t>(i - edges.starts[batch]);
  });
  const PairSort::Pairs sorted = grid.StableSortByKey(sort);

  const auto out_edges = ResizeEach(drafts, &Fragment::out_edges, edges);
  const auto out_destinations = ResizeEach(drafts, &Fragment::out_destinations, edges);
  grid.ForEachThread(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
    const int batch = edges.BatchAt(i);
    const int64_t edge = sorted.values[i];
    out_edges[i] = edge;
    out_destinations[i] = static_cast<int32_t>(
        ListOfEdge(offsets.arrays[batch], offsets.segments.SizeOf(batch) - 1, edge));
  });
  const auto out_offsets = ResizeEach(drafts, &Fragment::out_offsets, keys);
  grid.ForEachThread(keys.total(), [=] CLEAVE_HOST_DEVICE(int64_t key) {
    const int batch = keys.BatchAt(key);
    out_offsets[key] = LowerBound(sorted.keys + edges.starts[batch], 0, edges.SizeOf(batch),
                                  static_cast<uint32_t>(key));
  });
}

}  // namespace cleave
