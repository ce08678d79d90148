#pragma once

// A GPU samples a group of batches in one set of launches, as if each had its own copy of the
// graph. An array of the group is then the batches' own arrays end to end.

#include <cstdint>
#include <span>

#include "common/device/host_device.h"
#include "common/graph/limits.h"
#include "common/graph/lower_bound.h"
#include "sampler_service/fragment_builder.h"

namespace cleave {

// Where each batch's segment of such an array begins. Small enough to be a kernel's argument.
struct Segments {
  CLEAVE_HOST_DEVICE int64_t SizeOf(int batch) const { return starts[batch + 1] - starts[batch]; }
  CLEAVE_HOST_DEVICE int64_t total() const { return starts[batches]; }
  CLEAVE_HOST_DEVICE int BatchAt(int64_t index) const {
    int batch = 0;
    while (index >= starts[batch + 1]) ++batch;
    return batch;
  }

  int batches = 0;
  int64_t starts[kMaxGroup + 1] = {};
};

template <typename SizeOf>
Segments SegmentsOf(int batches, SizeOf size_of) {
  Segments segments{batches};
  for (int batch = 0; batch < batches; ++batch) {
    segments.starts[batch + 1] = segments.starts[batch] + size_of(batch);
  }
  return segments;
}

// The batches' own arrays, indexed as if they lay end to end.
template <typename T>
struct SegmentedArray {
  CLEAVE_HOST_DEVICE T& operator[](int64_t index) const {
    const int batch = segments.BatchAt(index);
    return arrays[batch][index - segments.starts[batch]];
  }

  Segments segments;
  T* arrays[kMaxGroup] = {};
};

// Views an array that already holds the segments end to end.
template <typename T>
SegmentedArray<T> SplitInto(const Segments& segments, T* joined) {
  SegmentedArray<T> each{segments};
  for (int batch = 0; batch < segments.batches; ++batch) {
    each.arrays[batch] = joined + segments.starts[batch];
  }
  return each;
}

// Sizes one array of each draft's fragment. One that has its size already keeps its values.
template <typename T>
SegmentedArray<T> ResizeEach(std::span<Draft> drafts, Array<T> Fragment::* field,
                             const Segments& segments) {
  SegmentedArray<T> each{segments};
  for (int batch = 0; batch < segments.batches; ++batch) {
    each.arrays[batch] = (drafts[batch].fragment().*field).Resize(segments.SizeOf(batch));
  }
  return each;
}

// Views one array of each draft's fragment as it is.
template <typename T>
SegmentedArray<T> ViewEach(std::span<Draft> drafts, Array<T> Fragment::* field) {
  const auto size_of = [&](int batch) { return (drafts[batch].fragment().*field).size(); };
  return ResizeEach(drafts, field, SegmentsOf(static_cast<int>(drafts.size()), size_of));
}

// Which of that many lists, delimited by `offsets`, holds an edge. It lets a kernel have a thread
// for each edge, so that a hub costs no more than as many edges of other vertices.
CLEAVE_HOST_DEVICE inline int64_t ListOfEdge(const int64_t* offsets, int64_t lists, int64_t edge) {
  return LowerBound(offsets, 1, lists, edge + 1) - 1;
}

}  // namespace cleave
