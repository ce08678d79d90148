#pragma once

#include <bit>
#include <cstdint>

#include "common/device/host_device.h"

namespace cleave {

// Part of every key, so these numbers fix each job's result and never change.
enum class Purpose : uint64_t {
  kInitialWeights = 1,
  kBatchOrder = 2,
  kNeighbors = 3,
  kDropout = 4,
  kSplit = 5,
  kLayout = 6,
  kEdgeSplit = 7,
  kNegatives = 8,
  kScoredEdges = 9,
  kInitialEmbeddings = 10,
  kModules = 11,
  kLabelFolds = 12,
};

// Cleave's only source of randomness: a hash of a key and a counter. It has no state and uses only
// integers, so a value is the same on any worker, thread or device, in any order.
//
//   KeyedRandom(seed, Purpose::kDropout).With(step).With(layer).With(stable_id).Bits(column)
class KeyedRandom {
 public:
  // The constants of Bits, for code that computes many counters at once.
  static constexpr uint32_t kCounterStride = 0x9e3779b9U;
  static constexpr uint32_t kMultiplier1 = 0xed5ad4bbU;
  static constexpr uint32_t kMultiplier2 = 0xac4c1b51U;
  static constexpr uint32_t kMultiplier3 = 0x31848babU;

  KeyedRandom() = default;
  CLEAVE_HOST_DEVICE KeyedRandom(int64_t seed, Purpose purpose)
      : key_(Extend(Extend(0, static_cast<uint64_t>(seed)), static_cast<uint64_t>(purpose))) {}

  // An independent generator for each value.
  CLEAVE_HOST_DEVICE KeyedRandom With(int64_t value) const {
    KeyedRandom extended = *this;
    extended.key_ = Extend(key_, static_cast<uint64_t>(value));
    return extended;
  }

  // 64 random bits.
  CLEAVE_HOST_DEVICE uint64_t key() const { return key_; }

  // 32 random bits for each counter, from arithmetic that SIMD lanes have too.
  CLEAVE_HOST_DEVICE uint32_t Bits(uint32_t counter) const {
    uint32_t x = static_cast<uint32_t>(key_) + counter * kCounterStride;
    x = (x ^ (x >> 17)) * kMultiplier1;
    x ^= static_cast<uint32_t>(key_ >> 32);
    x = (x ^ (x >> 11)) * kMultiplier2;
    x = (x ^ (x >> 15)) * kMultiplier3;
    return x ^ (x >> 14);
  }

  // Uniform in [0, bound), to within bound / 2^64.
  CLEAVE_HOST_DEVICE int64_t Below(int64_t bound, int64_t counter) const {
    const auto wide = static_cast<__uint128_t>(With(counter).key_) * static_cast<uint64_t>(bound);
    return static_cast<int64_t>(wide >> 64);
  }

 private:
  // SplitMix64's output function, over the key so far and the next value.
  CLEAVE_HOST_DEVICE static uint64_t Extend(uint64_t key, uint64_t value) {
    uint64_t x = key + (value + 1) * 0x9e3779b97f4a7c15ULL;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
  }

  uint64_t key_ = 0;
};

// An epoch takes the training vertices by ascending With(stable id).key().
inline KeyedRandom BatchOrderRandom(int64_t seed, int64_t epoch) {
  return KeyedRandom(seed, Purpose::kBatchOrder).With(epoch);
}

// The value at `place` in a random order of [0, count), without listing the others: a Feistel
// network over the next power of four, applied until it lands in range.
inline int64_t Permuted(KeyedRandom random, int64_t count, int64_t place) {
  constexpr int kRounds = 6;
  const int half = static_cast<int>(std::bit_width(static_cast<uint64_t>(count)) + 1) / 2;
  const int64_t mask = (int64_t{1} << half) - 1;
  do {
    for (int round = 0; round < kRounds; ++round) {
      const int64_t low = place & mask;
      place = low << half | ((place >> half) ^ random.With(round).Below(mask + 1, low));
    }
  } while (place >= count);
  return place;
}

// The generator with which a layer's neighbours are sampled. Layers count from the input.
inline KeyedRandom NeighborRandom(int64_t seed, int64_t step, int64_t layer) {
  constexpr int kVertexType = 0;
  return KeyedRandom(seed, Purpose::kNeighbors).With(step).With(layer).With(kVertexType);
}

}  // namespace cleave
