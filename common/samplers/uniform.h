#pragma once

#include "common/graph/keyed_random.h"
#include "common/samplers/pick_smallest.h"

namespace cleave {

// Floyd's algorithm: every subset is equally likely, in `count` steps whatever the degree.
struct UniformSampler {
  static constexpr const char* kName = "neighbor";
  static constexpr bool kReadsWeights = false;

  template <typename Warp = OneLane>
  CLEAVE_HOST_DEVICE static void Pick(const Neighborhood& neighbors, KeyedRandom layer, int count,
                                      uint64_t* picks, const Warp& warp = {}) {
    const KeyedRandom random = layer.With(neighbors.vertex);
    if (neighbors.excluded_count > 0) {
      PickSmallest(neighbors, count, picks, warp, [=](int64_t edge) { return random.Bits(edge); });
      return;
    }
    Once(warp, [&] {
      for (int i = 0; i < count; ++i) {
        const int64_t last = neighbors.degree - count + i;
        const uint64_t candidate = random.Below(last + 1, i);
        bool taken = false;
        for (int earlier = 0; earlier < i; ++earlier) taken |= picks[earlier] == candidate;
        picks[i] = taken ? last : candidate;
      }
    });
  }
};

}  // namespace cleave
