#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace cleave {

// A set of vertices' positions, as a bitmap. It removes duplicates and sorts at once.
class PositionSet {
 public:
  explicit PositionSet(int64_t positions) : words_(positions / kWordBits + 1) {}

  void Insert(int64_t position) { words_[position / kWordBits] |= Bit(position); }

  // With `shared`, several threads may call this at once. No other method is thread-safe.
  void Insert(std::span<const int32_t> positions, bool shared) {
    if (!shared) {
      for (const uint32_t position : positions) Insert(position);
      return;
    }
    for (const uint32_t position : positions) {
      const std::atomic_ref word(words_[position / kWordBits]);
      if ((word.load(std::memory_order_relaxed) & Bit(position)) != 0) continue;
      word.fetch_or(Bit(position), std::memory_order_relaxed);
    }
  }

  void Erase(int64_t position) { words_[position / kWordBits] &= ~Bit(position); }

  // Removes the members in [begin, end) and passes them to `take`, ascending.
  template <typename Take>
  void Drain(int64_t begin, int64_t end, Take take) {
    for (int64_t word = begin / kWordBits; word * kWordBits < end; ++word) {
      for (uint64_t bits = words_[word]; bits != 0; bits &= bits - 1) {
        const int64_t position = word * kWordBits + std::countr_zero(bits);
        if (position < begin || position >= end) continue;
        Erase(position);
        take(static_cast<int32_t>(position));
      }
    }
  }

 private:
  static constexpr int64_t kWordBits = 64;

  static uint64_t Bit(int64_t position) { return uint64_t{1} << (position % kWordBits); }

  std::vector<uint64_t> words_;
};

}  // namespace cleave
