#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "common/graph/timed_vertex.h"

namespace cleave {

// A hash map from timed vertices to their numbers in one layer. It keeps its memory between layers.
class SourceNumbers {
 public:
  // Empties it, and makes room for `most` entries.
  void Reset(int64_t most) {
    size_t size = 2;
    while (std::cmp_less(size, 2 * most)) size *= 2;
    slots_.assign(size, Slot());
  }

  // The number that `key` has already, or else `next`, which it is given.
  int32_t FindOrAdd(TimedVertex key, int32_t next) {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const uint64_t hash =
        (static_cast<uint64_t>(key.cutoff) * kGoldenRatio + static_cast<uint64_t>(key.vertex)) *
        kGoldenRatio;
    for (size_t place = hash >> 32;; ++place) {
      Slot& slot = slots_[place & (slots_.size() - 1)];
      if (slot.vertex < 0) slot = {key.cutoff, key.vertex, next};
      if (slot.vertex == key.vertex && slot.cutoff == key.cutoff) return slot.number;
    }
  }

 private:
  struct Slot {
    int64_t cutoff = 0;
    int32_t vertex = -1;
    int32_t number = 0;
  };

  std::vector<Slot> slots_;
};

}  // namespace cleave
