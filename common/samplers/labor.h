#pragma once

#include "common/graph/keyed_random.h"
#include "common/samplers/pick_smallest.h"

namespace cleave {

// After LABOR (Balin and Catalyurek, NeurIPS 2023). Each vertex has one random number a layer, and
// each destination keeps its neighbours with the smallest. A destination alone samples uniformly,
// but destinations favour the same vertices, so a batch has far fewer distinct ones.
struct LaborSampler {
  static constexpr const char* kName = "labor";
  static constexpr bool kReadsWeights = false;

  template <typename Warp = OneLane>
  CLEAVE_HOST_DEVICE static void Pick(const Neighborhood& neighbors, KeyedRandom layer, int count,
                                      uint64_t* picks, const Warp& warp = {}) {
    // Guess a bound that this many keys should fall below. With the margin, it is rare that fewer
    // than `count` do, which costs a second pass.
    const uint32_t expected = count + count / 2 + 4;
    const uint32_t degree = neighbors.degree;
    const int32_t* sources = neighbors.sources;
    PickSmallest(
        neighbors, count, picks, warp, [=](int64_t edge) { return layer.Bits(sources[edge]); },
        kLargestKey / degree * (expected < degree ? expected : degree));
  }
};

}  // namespace cleave
