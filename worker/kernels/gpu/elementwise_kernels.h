#pragma once

// How a GPU shares out each elementwise operation. It goes by the members that the operation has:
//
//   Reduce                 as split_lists.h says
//   Run(warp, row)         a warp for each row
//   Run(warp, row, column) a thread for each element, but a warp for one with a long list
//   none of those          a thread for each element
//
// The first and the last take float4s where they can. A warp of threads spans neighbouring columns
// of a row, so its loads coalesce and its edge lookups are shared.

#include <cstdint>

#include "common/device/grid.h"
#include "common/graph/lower_bound.h"
#include "worker/kernels/gpu/float4_operations.h"
#include "worker/kernels/gpu/split_lists.h"

namespace cleave {

template <typename Elementwise>
struct ThreadPerElement {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const { operation(i / columns, i % columns); }

  Elementwise operation;
  int64_t columns;
};

template <typename Elementwise>
struct WarpPerRow {
  template <typename Warp>
  CLEAVE_HOST_DEVICE void operator()(const Warp& warp, int64_t row) const {
    operation.Run(warp, row);
  }

  Elementwise operation;
};

// A warp's lanes first take one short list each, and then share each of some long ones. A warp's
// short lists are neighbours. Its long ones lie far apart, so that a hub's columns go to several.
template <typename Elementwise>
struct WarpPerLongList {
  static constexpr int64_t kLongestShortList = 2 * int64_t{kWarpLanes};

  CLEAVE_HOST_DEVICE bool IsLong(int64_t element) const {
    return operation.ListLength(element / columns) > kLongestShortList;
  }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void operator()(const Warp& warp, int64_t index) const {
    warp.Each([&](int lane) {
      const int64_t i = index * kWarpLanes + lane;
      if (i < elements && !IsLong(i)) operation(i / columns, i % columns);
    });
    uint32_t long_lanes = Ballot(warp, [&](int lane) {
      const int64_t i = index + lane * warps;
      return i < elements && IsLong(i);
    });
    for (int64_t i = index; long_lanes != 0; long_lanes >>= 1, i += warps) {
      if ((long_lanes & 1) != 0) operation.Run(warp, i / columns, i % columns);
    }
  }

  Elementwise operation;
  int64_t elements;
  int64_t columns;
  int64_t warps;
};

// A whole warp computes each dot product, since one thread's loads of a row would not coalesce.
// Warps take equal numbers of edges, whichever destinations those have.
struct WarpPerEdges {
  static constexpr int64_t kEdges = 16;

  template <typename Warp>
  CLEAVE_HOST_DEVICE void operator()(const Warp& warp, int64_t index) const {
    const int64_t* offsets = dot.edges.offsets;
    const int64_t destinations = dot.gradient.rows;
    const int64_t begin = offsets[0] + index * kEdges;
    const int64_t end =
        begin + kEdges < offsets[destinations] ? begin + kEdges : offsets[destinations];
    int64_t destination = -1;
    for (int64_t edge = begin; edge < end; ++edge) {
      if (offsets[destination + 1] <= edge) {
        destination = LowerBound(offsets, destination + 1, destinations, edge + 1) - 1;
      }
      for (int64_t head = 0; head < dot.out.columns; ++head) {
        dot.RunEdge(warp, destination, edge, head);
      }
    }
  }

  EdgeDot dot;
};

template <typename Elementwise>
int64_t MostThreadsFor(const Elementwise& /*operation*/) {
  return kAllThreads;
}

// Threads that read pinned memory mostly wait for the bus. This many keep it busy, and leave the
// rest of the GPU to the step that it computes meanwhile.
inline int64_t MostThreadsFor(const LoadRows& load) {
  constexpr int64_t kPinnedReaders = 16384;
  return load.stored.far != nullptr ? kPinnedReaders : kAllThreads;
}

// `elements` is the operation itself, or its InFloat4s.
template <typename Grid, typename Elementwise, typename Elements>
void LaunchThreads(const Grid& grid, const Elementwise& operation, const Elements& elements,
                   Array<float>& scratch) {
  if constexpr (requires { operation.lists(); }) {
    LaunchSplitLists(grid, elements, operation.edges.count, scratch);
  } else {
    grid.ForEachThread(elements.rows() * elements.columns(),
                       ThreadPerElement<Elements>{elements, elements.columns()},
                       MostThreadsFor(operation));
  }
}

template <typename Grid, typename Elementwise>
void LaunchElementwise(const Grid& grid, const Elementwise& operation, Array<float>& scratch) {
  const int64_t elements = operation.rows() * operation.columns();
  if (elements == 0) return;
  if constexpr (requires { operation.Run(OneLane(), 0); }) {
    grid.ForEachWarp(operation.rows(), WarpPerRow<Elementwise>{operation});
  } else if constexpr (requires { operation.Run(OneLane(), 0, 0); }) {
    const int64_t warps = (elements - 1) / kWarpLanes + 1;
    grid.ForEachWarp(warps,
                     WarpPerLongList<Elementwise>{operation, elements, operation.columns(), warps});
  } else {
    if constexpr (HasFloat4<Elementwise>) {
      if (FitsFloat4(operation)) {
        LaunchThreads(grid, operation, InFloat4s<Elementwise>{operation}, scratch);
        return;
      }
    }
    LaunchThreads(grid, operation, operation, scratch);
  }
}

template <typename Grid>
void LaunchElementwise(const Grid& grid, const EdgeDot& dot, Array<float>& /*scratch*/) {
  if (dot.rows() == 0) return;
  constexpr int64_t kEdges = WarpPerEdges::kEdges;
  grid.ForEachWarp((dot.edges.count + kEdges - 1) / kEdges, WarpPerEdges{dot});
}

}  // namespace cleave
