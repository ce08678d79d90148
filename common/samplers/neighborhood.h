#pragma once

#include <cstdint>

#include "common/device/host_device.h"
#include "common/graph/lower_bound.h"

namespace cleave {

// What a sampler chooses from: one vertex's in-edges, in an order that no layout changes. It views
// the graph's memory. An edge is named by its index here.
struct Neighborhood {
  CLEAVE_HOST_DEVICE bool Allows(int64_t edge) const {
    if (excluded_count == 0) return true;
    const int64_t place = LowerBound(excluded, 0, excluded_count, sources[edge]);
    return place == excluded_count || excluded[place] != sources[edge];
  }

  int32_t vertex;  // A stable id, like the sources.
  int32_t degree;
  const int32_t* sources;
  const float* weights;               // May be null unless the sampler has kReadsWeights.
  const int32_t* excluded = nullptr;  // Ascending sources whose edges must not be picked.
  int32_t excluded_count = 0;
};

}  // namespace cleave
