#pragma once

// Keeps an import within the memory that the user allows it.

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"

namespace cleave::store {

// What the least memory of an import depends on. Edges do not count, since any number of them can
// be sorted through the disk.
struct ImportSize {
  int64_t vertices = 0;
  int64_t text_bytes = 0;  // Of their ids.
  int64_t feature_bytes = 0;
  int64_t further_split_bytes = 0;  // Of the split columns after the first.
  int64_t time_bytes = 0;
  int64_t target_bytes = 0;
};

// Divides the budget. While rows arrive, all of it may go to the vertices' ids, labels and splits.
// Less than half of that is still held during sorting, and the buffers below take the other half.
class ImportBudget {
 public:
  // With 0 bytes, the buffers are sized for a default budget and Check refuses nothing.
  explicit ImportBudget(int64_t bytes) : limit_(bytes), bytes_(bytes > 0 ? bytes : kDefaultBytes) {}

  // INVALID_ARGUMENT with the estimate, unless an import of this size fits.
  absl::Status Check(const ImportSize& size) const;

  int64_t edge_sort_bytes() const { return bytes_ / kEdgeDivisor; }
  int64_t feature_sort_bytes() const { return bytes_ / kFeatureDivisor; }
  // For each of RocksDB's two memtables: one fills while the other is flushed.
  int64_t memtable_bytes() const {
    return std::min<int64_t>(bytes_ / kMemtableDivisor, kLargestMemtableBytes);
  }

 private:
  static constexpr int64_t kDefaultBytes = 1 << 30;
  static constexpr int64_t kEdgeDivisor = 4;
  static constexpr int64_t kFeatureDivisor = 8;
  static constexpr int64_t kMemtableDivisor = 16;
  static constexpr int64_t kLargestMemtableBytes = 16 << 20;

  int64_t limit_;
  int64_t bytes_;
};

}  // namespace cleave::store
