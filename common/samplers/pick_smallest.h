#pragma once

// Selects the edges with the smallest keys, which is how most samplers pick.

#include <cstdint>

#include "common/device/host_device.h"
#include "common/device/warp.h"
#include "common/samplers/neighborhood.h"
#include "common/samplers/set_bits.h"

namespace cleave {

inline constexpr uint32_t kLargestKey = ~uint32_t{0};

// A number that sorts edges by key and then by index. Its low half is the index.
CLEAVE_HOST_DEVICE inline uint64_t EdgeRank(uint32_t key, int64_t edge) {
  return uint64_t{key} << 32 | edge;
}
inline constexpr uint64_t kNoEdgeRank = ~uint64_t{0};  // Above that of any edge.

// For one thread, which keeps the smallest ranks so far in `picks`, by insertion sort.
template <typename Key>
CLEAVE_HOST_DEVICE void PickSmallestAlone(const Neighborhood& neighbors, int count, uint64_t* picks,
                                          const Key& key, uint32_t bound) {
  constexpr int kBlock = 64;
  const int32_t degree = neighbors.degree;
  uint32_t keys[kBlock];
  for (;; bound = kLargestKey) {
    for (int i = 0; i < count; ++i) picks[i] = kNoEdgeRank;
    for (int64_t first = 0; first < degree; first += kBlock) {
      const int size = degree - first < kBlock ? static_cast<int>(degree - first) : kBlock;
      // Two loops, so that each becomes vector code.
      for (int i = 0; i < size; ++i) keys[i] = key(first + i);
      uint64_t within = 0;
      for (int64_t i = 0; i < size; ++i) within |= uint64_t{keys[i] <= bound} << i;
      for (; within != 0; within &= within - 1) {
        const int i = LowestSetBit(within);
        if (!neighbors.Allows(first + i)) continue;
        uint64_t carried = EdgeRank(keys[i], first + i);
        for (int place = 0; place < count; ++place) {
          const uint64_t held = picks[place];
          picks[place] = carried < held ? carried : held;
          carried = carried < held ? held : carried;
        }
      }
      const auto worst = static_cast<uint32_t>(picks[count - 1] >> 32);
      bound = worst < bound ? worst : bound;
    }
    if (picks[count - 1] != kNoEdgeRank) break;
  }
  for (int i = 0; i < count; ++i) picks[i] = static_cast<uint32_t>(picks[i]);
}

// For a warp. Each lane has a stripe, every kLanes-th edge, and holds its smallest unpicked rank.
// A round picks the smallest of those, and then all lanes search that one stripe for its next. With
// 32 lanes, each computes about degree / 32 + count * degree / 1024 keys, and stores none.
template <typename Key, typename Warp>
CLEAVE_HOST_DEVICE void PickSmallestByStripes(const Neighborhood& neighbors, int count,
                                              uint64_t* picks, const Key& key, const Warp& warp) {
  constexpr int64_t kLanes = Warp::kLanes;
  const auto lesser = [](uint64_t a, uint64_t b) { return a < b ? a : b; };
  // Among the allowed edges at `first` and every `stride` from there, of rank `least` or more.
  const auto smallest_rank = [&](int64_t first, int64_t stride, uint64_t least) {
    uint64_t smallest = kNoEdgeRank;
    for (int64_t edge = first; edge < neighbors.degree; edge += stride) {
      const uint64_t rank = EdgeRank(key(edge), edge);
      if (rank >= least && rank < smallest && neighbors.Allows(edge)) smallest = rank;
    }
    return smallest;
  };
  typename Warp::template PerLane<uint64_t> heads = {};
  warp.Each([&](int lane) { heads[lane] = smallest_rank(lane, kLanes, 0); });
  for (int i = 0; i < count; ++i) {
    const uint64_t rank = warp.Reduce([&](int lane) { return heads[lane]; }, lesser);
    const auto edge = static_cast<uint32_t>(rank);
    const int64_t stripe = edge % kLanes;
    const auto search = [&](int lane) {
      return smallest_rank(stripe + lane * kLanes, kLanes * kLanes, rank + 1);
    };
    const uint64_t next =
        stripe + kLanes < neighbors.degree ? warp.Reduce(search, lesser) : uint64_t{kNoEdgeRank};
    warp.Each([&](int lane) {
      if (lane != stripe) return;
      heads[lane] = next;
      picks[i] = edge;
    });
  }
}

// Picks the `count` allowed edges with the smallest 32-bit `key(edge)`, the earlier one in a tie,
// in that order. `bound` is a guess that their keys are at most that. A good guess saves time, and
// none changes the result.
template <typename Key, typename Warp>
CLEAVE_HOST_DEVICE void PickSmallest(const Neighborhood& neighbors, int count, uint64_t* picks,
                                     const Warp& warp, const Key& key,
                                     [[maybe_unused]] uint32_t bound = kLargestKey) {
  if constexpr (Warp::kLanes == 1) {
    PickSmallestAlone(neighbors, count, picks, key, bound);
  } else {
    PickSmallestByStripes(neighbors, count, picks, key, warp);
  }
}

}  // namespace cleave
