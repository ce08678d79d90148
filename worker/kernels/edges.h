#pragma once

#include <cstdint>

#include "common/device/host_device.h"
#include "common/graph/batch.h"

namespace cleave {

// A view of a Fragment's edges that a kernel can take by value: CSC, by destination, and the same
// edges by source. It is valid while the fragment is unchanged.
struct Edges {
  static Edges Of(const Fragment& fragment) {
    return {fragment.offsets.data(),          fragment.sources.data(),
            fragment.out_offsets.data(),      fragment.out_edges.data(),
            fragment.out_destinations.data(), fragment.sources.size()};
  }

  // The same edges, with destination `first` as destination 0. It has no edges by source.
  Edges From(int64_t first) const {
    return {offsets + first, sources, nullptr, nullptr, nullptr, count};
  }

  CLEAVE_HOST_DEVICE int64_t InDegree(int64_t destination) const {
    return offsets[destination + 1] - offsets[destination];
  }
  CLEAVE_HOST_DEVICE int64_t OutDegree(int64_t source) const {
    return out_offsets[source + 1] - out_offsets[source];
  }

  const int64_t* offsets;
  const int32_t* sources;
  const int64_t* out_offsets;
  const int64_t* out_edges;
  const int32_t* out_destinations;  // Ascending within a source's list.
  int64_t count;                    // Of the whole fragment. A GPU's host cannot read `offsets`.
};

// A weight for each edge and head. If `values` is null, a destination takes the mean of its
// messages, or with `sums` their sum.
struct EdgeWeights {
  CLEAVE_HOST_DEVICE float Of(const Edges& edges, int64_t destination, int64_t edge,
                              int64_t head) const {
    if (values != nullptr) return values[edge * heads + head];
    if (sums) return 1;
    return 1 / static_cast<float>(edges.InDegree(destination));
  }

  const float* values = nullptr;
  int64_t heads = 1;
  bool sums = false;
};

}  // namespace cleave
