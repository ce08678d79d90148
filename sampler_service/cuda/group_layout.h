#pragma once

// A GPU samples a group of batches in one set of launches, as if each had its own copy of the
// graph. An array of the group is then the batches' own arrays end to end.

#include <cstdint>

#include "common/device/host_device.h"
#include "common/graph/limits.h"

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

// A source's sort key. Keys sort by batch, and within one in the order in which a fragment numbers
// its new sources: this part's by row, then the others by position.
struct SourceKeys {
  CLEAVE_HOST_DEVICE int64_t per_batch() const { return rows + positions; }
  CLEAVE_HOST_DEVICE int64_t OfRow(int batch, int64_t row) const {
    return batch * per_batch() + row;
  }
  CLEAVE_HOST_DEVICE int64_t OfPosition(int batch, int64_t position) const {
    const int64_t row = position - first_position;
    return OfRow(batch, row >= 0 && row < rows ? row : rows + position);
  }

  int64_t first_position;
  int64_t rows;
  int64_t positions;
};

}  // namespace cleave
