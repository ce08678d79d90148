#pragma once

#include "common/graph/keyed_random.h"
#include "common/samplers/neighborhood.h"

namespace cleave {

// After LABOR (Balin and Catalyurek, NeurIPS 2023). Each vertex has one random number a layer, and
// each destination keeps its neighbours with the smallest. A destination alone draws uniformly, but
// destinations favour the same vertices, so a batch has far fewer.
struct LaborSampler {
  static constexpr const char* kName = "labor";
  static constexpr bool kReadsWeights = false;

  CLEAVE_HOST_DEVICE static void Pick(const Neighborhood& neighbors, KeyedRandom layer, int count,
                                      uint64_t* picks) {
    // It is rare for fewer than `count` to fall below a bound that this many are expected to.
    const uint32_t expected = count + count / 2 + 4;
    const uint32_t degree = neighbors.degree;
    const int32_t* sources = neighbors.sources;
    PickSmallest(
        neighbors, count, picks, [=](int64_t edge) { return layer.Bits(sources[edge]); },
        ~uint32_t{0} / degree * (expected < degree ? expected : degree));
  }
};

}  // namespace cleave
