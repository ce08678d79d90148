#pragma once

#include <cstddef>

namespace cleave {

// Says when a page of a listing has enough entries, or enough bytes for one message. Call Take for
// each entry that is added, until IsFull. The first entry always fits, whatever its size.
class PageBudget {
 public:
  // 0 sets no limit on the entries.
  explicit PageBudget(int most_entries) : entries_left_(most_entries > 0 ? most_entries : -1) {}

  void Take(size_t bytes) {
    bytes_ += bytes;
    --entries_left_;
  }
  bool IsFull() const { return entries_left_ == 0 || bytes_ >= kPageBytes; }

 private:
  static constexpr size_t kPageBytes = 2 << 20;

  int entries_left_;
  size_t bytes_ = 0;
};

}  // namespace cleave
