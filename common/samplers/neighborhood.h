#pragma once

#include <bit>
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

CLEAVE_HOST_DEVICE inline int LowestSetBit(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(bits)) - 1;
#else
  return std::countr_zero(bits);
#endif
}

// Picks the `count` allowed edges with the smallest 32-bit `key(edge)`, the earlier one in a tie.
// `bound` is a guess that their keys are at most that. A good guess saves time, and none changes
// the result.
template <typename Key>
CLEAVE_HOST_DEVICE void PickSmallest(const Neighborhood& neighbors, int count, uint64_t* picks,
                                     const Key& key, uint32_t bound = ~uint32_t{0}) {
  constexpr int kBlock = 64;
  const int32_t degree = neighbors.degree;
  uint32_t keys[kBlock];
  for (;; bound = ~uint32_t{0}) {
    for (int i = 0; i < count; ++i) picks[i] = ~uint64_t{0};
    for (int64_t first = 0; first < degree; first += kBlock) {
      const int size = degree - first < kBlock ? static_cast<int>(degree - first) : kBlock;
      // Two loops, so that each becomes vector code.
      for (int i = 0; i < size; ++i) keys[i] = key(first + i);
      uint64_t within = 0;
      for (int64_t i = 0; i < size; ++i) within |= uint64_t{keys[i] <= bound} << i;
      for (; within != 0; within &= within - 1) {
        const int i = LowestSetBit(within);
        if (!neighbors.Allows(first + i)) continue;
        uint64_t carried = uint64_t{keys[i]} << 32 | (first + i);
        for (int place = 0; place < count; ++place) {
          const uint64_t held = picks[place];
          picks[place] = carried < held ? carried : held;
          carried = carried < held ? held : carried;
        }
      }
      const auto worst = static_cast<uint32_t>(picks[count - 1] >> 32);
      bound = worst < bound ? worst : bound;
    }
    if (picks[count - 1] != ~uint64_t{0}) break;
  }
  for (int i = 0; i < count; ++i) picks[i] = static_cast<uint32_t>(picks[i]);
}

}  // namespace cleave
