#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace rocksdb {
class DB;
struct WriteOptions;
}  // namespace rocksdb

namespace cleave::store {

// Puts blocks into RocksDB so that their space can always be freed again. Thread-safe.
class BlockWriter {
 public:
  explicit BlockWriter(rocksdb::DB& db) : db_(db) {}

  // `key` ends as a block's does. RESOURCE_EXHAUSTED if the disk is nearly full.
  absl::Status Put(const rocksdb::WriteOptions& options, std::string_view key,
                   std::string_view block);

 private:
  rocksdb::DB& db_;
  std::mutex mutex_;
  std::string unflushed_object_;
};

}  // namespace cleave::store
