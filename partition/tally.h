#pragma once

// The inner loop of label propagation: how much edge weight a vertex has into each part or cluster.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "partition/adjacency.h"

namespace cleave {

// A small hash map from non-negative keys to sums of positive weights. It is reused from vertex to
// vertex, and clearing it costs only as much as was added. Call Reset or Count before adding. For
// one thread at a time.
class Tally {
 public:
  struct Entry {
    int32_t key = 0;
    int64_t sum = 0;
  };

  // Empties it. At most `most_keys` distinct keys may be added afterwards.
  void Reset(int64_t most_keys) {
    for (size_t i = 0; i < count_; ++i) slots_[used_[i]].sum = 0;
    count_ = 0;
    const uint64_t size = std::bit_ceil<uint64_t>(std::max(
        std::min<int64_t>(kSparseSlotsPerKey * most_keys + 2, kSparseSlots), 2 * most_keys));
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

  // Adds each edge's weight under the key `group_of[neighbor]`.
  void Add(Adjacency::List list, std::span<const int32_t> group_of) {
    // Looked up ahead, so that the misses of the cache overlap.
    constexpr size_t kAhead = 64;
    int32_t groups[kAhead];
    for (size_t first = 0; first < list.size(); first += kAhead) {
      const size_t count = std::min(kAhead, list.size() - first);
      for (size_t i = 0; i < count; ++i) groups[i] = group_of[list.neighbors[first + i]];
      for (size_t i = 0; i < count; ++i) Add(groups[i], list.Weight(first + i));
    }
  }

  // Reset and then Add, for groups that are numbered below `groups`.
  void Count(Adjacency::List list, std::span<const int32_t> group_of, int64_t groups) {
    Reset(std::min<int64_t>(groups, std::ssize(list)));
    if (groups > kFewGroups || groups > 2 * std::ssize(list)) {
      Add(list, group_of);
      return;
    }
    int64_t sums[kFewGroups];
    std::fill_n(sums, groups, 0);
    for (size_t i = 0; i < list.size(); ++i) sums[group_of[list.neighbors[i]]] += list.Weight(i);
    int32_t present[kFewGroups + 1];
    int count = 0;
    for (int32_t group = 0; group < groups; ++group) {
      present[count] = group;
      count += sums[group] > 0 ? 1 : 0;
    }
    for (int i = 0; i < count; ++i) Add(present[i], sums[present[i]]);
  }

  // 0 for a key that was never added.
  int64_t operator[](int32_t key) const { return slots_[SlotOf(key)].sum; }

  // Calls `visit(key, sum)` in an order that depends only on what was added.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (size_t i = 0; i < count_; ++i) visit(slots_[used_[i]].key, slots_[used_[i]].sum);
  }

 private:
  // Collisions are mispredicted branches, so a table that fits the cache is kept nearly empty.
  static constexpr int64_t kSparseSlots = 1 << 11;
  static constexpr int64_t kSparseSlotsPerKey = 16;
  // 2^32 over the golden ratio, which spreads consecutive keys evenly.
  static constexpr uint32_t kFibonacciMultiplier = 0x9e3779b9U;
  // Up to this many groups are summed faster in a plain array.
  static constexpr int64_t kFewGroups = 64;

  uint32_t SlotOf(int32_t key) const {
    uint32_t slot = static_cast<uint32_t>(key) * kFibonacciMultiplier >> shift_;
    // Probes while the slot is taken by another key. Multiplying the two conditions leaves one
    // branch, which is seldom taken.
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
