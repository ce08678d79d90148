#pragma once

#include <bit>

#include "common/graph/keyed_random.h"
#include "common/samplers/pick_smallest.h"

namespace cleave {

// Keeps the edges with the smallest -ln(u) / weight, for uniform u (Efraimidis and Spirakis, 2006).
// That equals sampling one edge after another, each in proportion to its weight among those left.
struct WeightedSampler {
  static constexpr const char* kName = "weighted";
  static constexpr bool kReadsWeights = true;

  // -ln((bits + 1) / 2^32), times 2^32. In integers, since CPUs and GPUs round logarithms apart.
  CLEAVE_HOST_DEVICE static uint64_t NegativeLog(uint32_t bits) {
    constexpr uint64_t kOne = uint64_t{1} << 32;
    constexpr uint64_t kLogOfTwo = 2977044472;
    const int halvings = std::countl_zero(bits);
    const uint64_t mantissa = (uint64_t{bits} + 1) << halvings;
    // -ln(m) is 2 (z + z^3 / 3 + z^5 / 5 + ...), with z = (1 - m) / (1 + m), here at most 1/3.
    const uint64_t z = ((kOne - mantissa) << 32) / (kOne + mantissa);
    const uint64_t square = z * z >> 32;
    uint64_t series = 0;
    for (uint64_t power = 9; power > 1; power -= 2) series = (series + kOne / power) * square >> 32;
    return halvings * kLogOfTwo + 2 * (z + (z * series >> 32));
  }

  template <typename Warp = OneLane>
  CLEAVE_HOST_DEVICE static void Pick(const Neighborhood& neighbors, KeyedRandom layer, int count,
                                      uint64_t* picks, const Warp& warp = {}) {
    const KeyedRandom random = layer.With(neighbors.vertex);
    const float* weights = neighbors.weights;
    PickSmallest(neighbors, count, picks, warp, [=](int64_t edge) {
      if (weights[edge] <= 0) return uint32_t{kLargestKey};
      // One division rounds alike everywhere, and positive doubles sort as their bits do.
      const double time = static_cast<double>(NegativeLog(random.Bits(edge))) / weights[edge];
      return static_cast<uint32_t>(std::bit_cast<uint64_t>(time) >> 31);
    });
  }
};

}  // namespace cleave
