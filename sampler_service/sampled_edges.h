#pragma once

#include <cstdint>

#include "common/device/host_device.h"
#include "common/graph/batch.h"

namespace cleave {

// Raw pointers to the arrays that have a value for each of a fragment's edges, for kernels to read
// and write. All but `sources` are null where the model does not need them.
struct SampledEdges {
  // Gives the fragment's arrays `count` undefined values each, or none if they are not wanted.
  static SampledEdges Resize(Fragment& fragment, int64_t count, bool with_weights, bool with_ids) {
    return {fragment.sources.Resize(count), fragment.weights.Resize(with_weights ? count : 0),
            fragment.edge_ids.Resize(with_ids ? count : 0)};
  }

  // The same arrays, from the edge `first` on.
  CLEAVE_HOST_DEVICE SampledEdges From(int64_t first) const {
    return {sources + first, weights == nullptr ? nullptr : weights + first,
            ids == nullptr ? nullptr : ids + first, types == nullptr ? nullptr : types + first};
  }

  int32_t* sources;
  float* weights;
  int64_t* ids;
  int32_t* types = nullptr;  // In a builder's own memory, from sampling until grouping by relation.
};

}  // namespace cleave
