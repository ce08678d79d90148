#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"

namespace cleave::store {

// What an import's least memory depends on. Edges do not count: any number can be sorted.
struct ImportSize {
  int64_t vertices = 0;
  int64_t text_bytes = 0;  // Of their ids.
  int64_t feature_bytes = 0;
};

// How an import shares out its memory. While rows arrive, it is the vertices'. Sorting then keeps
// less than half of what they took, and the shares below come to half of the whole.
class ImportBudget {
 public:
  // 0 asks for the default, which refuses nothing.
  explicit ImportBudget(int64_t bytes) : limit_(bytes), bytes_(bytes > 0 ? bytes : 1 << 30) {}

  // INVALID_ARGUMENT with the estimate, unless an import of this size fits.
  absl::Status Check(const ImportSize& size) const;

  int64_t edge_sort_bytes() const { return bytes_ / 4; }
  int64_t feature_sort_bytes() const { return bytes_ / kFeatureShare; }
  // For each of RocksDB's two: one fills while the other is flushed.
  int64_t memtable_bytes() const { return std::min<int64_t>(bytes_ / 16, 16 << 20); }

 private:
  static constexpr int64_t kFeatureShare = 8;

  int64_t limit_;
  int64_t bytes_;
};

}  // namespace cleave::store
