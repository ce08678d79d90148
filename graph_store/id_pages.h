#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "common/recently_used.h"
#include "graph_store/database.h"

namespace cleave::store {

// The pages of ids that lookups have read lately. A binary search jumps between an array's blocks,
// and without these it would load a megabyte for each of its steps. Objects never change and their
// numbers are not used again, so no page goes stale. Thread-safe.
class IdPages {
 public:
  static constexpr size_t kBytesKept = size_t{256} << 20;

  explicit IdPages(size_t bytes_kept = kBytesKept) : pages_(bytes_kept) {}

  // As `reader.Read`, where that reads the array `id` of `object`.
  absl::Status Read(int64_t object, ArrayId id, ArrayReader& reader, int64_t offset, int64_t size,
                    std::string& out);

 private:
  // By object, array, vertex type and the page's number.
  RecentlyUsed<std::tuple<int64_t, Array, int32_t, int64_t>, std::string> pages_;
};

}  // namespace cleave::store
