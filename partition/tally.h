#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "partition/adjacency.h"

namespace cleave {

// Sums positive weights by key, in a table no larger than one neighbourhood needs.
class Tally {
 public:
  struct Entry {
    int32_t key = 0;
    int64_t sum = 0;
  };

  // Empties it, and makes room for this many distinct keys.
  void Reset(int64_t most_keys) {
    for (size_t i = 0; i < count_; ++i) slots_[used_[i]].sum = 0;
    count_ = 0;
    const uint64_t size = std::bit_ceil<uint64_t>(
        std::max(std::min<int64_t>(16 * most_keys + 2, kRoomySlots), 2 * most_keys));
    if (size > slots_.size()) slots_.resize(size);
    if (most_keys >= std::ssize(used_)) used_.resize(most_keys + 1);
    shift_ = 32 - std::countr_zero(size);
  }

  void Add(int32_t key, int64_t weight) {
    const uint32_t slot = SlotOf(key);
    used_[count_] = slot;
    count_ += slots_[slot].sum == 0 ? 1 : 0;
    slots_[slot] = {key, slots_[slot].sum + weight};
  }

  // Resets it to the weight of a vertex's edges into each of at most `groups` groups.
  void Count(Adjacency::List list, std::span<const int32_t> group_of, int64_t groups) {
    Reset(std::min<int64_t>(groups, std::ssize(list)));
    for (size_t i = 0; i < list.size(); ++i) Add(group_of[list.neighbors[i]], list.Weight(i));
  }

  int64_t operator[](int32_t key) const { return slots_[SlotOf(key)].sum; }

  // Calls `visit(key, sum)` in the order in which the keys first came.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (size_t i = 0; i < count_; ++i) visit(slots_[used_[i]].key, slots_[used_[i]].sum);
  }

 private:
  // Collisions are mispredicted branches, so a table that fits the cache is kept nearly empty.
  static constexpr int64_t kRoomySlots = 1 << 11;

  uint32_t SlotOf(int32_t key) const {
    uint32_t slot = static_cast<uint32_t>(key) * 0x9e3779b9U >> shift_;
    // A product, so that there is one branch and it is seldom taken.
    while (std::min<int64_t>(slots_[slot].sum, 1) * (slots_[slot].key ^ key) != 0) {
      slot = (slot + 1) & (UINT32_MAX >> shift_);
    }
    return slot;
  }

  std::vector<Entry> slots_;
  std::vector<uint32_t> used_;
  size_t count_ = 0;
  int shift_ = 31;
};

}  // namespace cleave
