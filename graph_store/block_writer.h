#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace rocksdb {
class DB;
struct WriteOptions;
}  // namespace rocksdb

namespace cleave::store {

// For writes that have no budget of their own, and so must fit any.
inline constexpr int64_t kLeanMemtableBytes = 4 << 20;

// Puts blocks into RocksDB so that their space can always be freed again. Thread-safe.
class BlockWriter {
 public:
  explicit BlockWriter(rocksdb::DB& db) : db_(db) {}

  // Whether the disk can take `bytes` more, beside what is not yet flushed.
  bool HasRoomFor(int64_t bytes) const;

  // `key` ends as a block's does. RESOURCE_EXHAUSTED if the disk is nearly full. Keeps at
  // most two memtables, of about `memtable_bytes` each.
  absl::Status Put(const rocksdb::WriteOptions& options, std::string_view key,
                   std::string_view block, int64_t memtable_bytes = kLeanMemtableBytes);

 private:
  rocksdb::DB& db_;
  std::mutex mutex_;
  std::string unflushed_object_;
  int64_t active_bytes_ = 0;  // Put since it last asked for a flush.
};

}  // namespace cleave::store
