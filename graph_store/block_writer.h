#pragma once

// The lowest level of writing bulk data. A block is a slice of one of an object's arrays (see
// database.h), and is one value in RocksDB.

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/storage/durable_db.h"

namespace cleave::store {

// The memtable size for writes that come without a memory budget. It fits the smallest budget.
inline constexpr int64_t kLeanMemtableBytes = 4 << 20;

// Writes blocks within a bound on memory, and so that deleting an object frees its disk space. For
// that, it flushes between objects, since RocksDB can only delete whole files. `db` must outlive
// it. Thread-safe.
class BlockWriter {
 public:
  // With kAfterFlush, a block bypasses the write-ahead log, and is durable only after
  // DurableDb::Flush. With kCommitted, it is durable when Put returns.
  enum class Durability { kAfterFlush, kCommitted };

  BlockWriter(DurableDb& db, Durability durability)
      : durable_(db), db_(db.db()), durability_(durability) {}

  // Whether the disk can take `bytes` more, beside what is not yet flushed.
  bool HasSpaceFor(int64_t bytes) const;

  // `key` must end as schema.h describes for a block. RESOURCE_EXHAUSTED if the disk is nearly
  // full. It waits for flushes as needed to keep at most two memtables, of about `memtable_bytes`
  // each. Objects with the same `file_group`, unless that is empty, may share files.
  absl::Status Put(std::string_view key, std::string_view block,
                   int64_t memtable_bytes = kLeanMemtableBytes, std::string_view file_group = {});

 private:
  DurableDb& durable_;
  rocksdb::DB& db_;
  const Durability durability_;
  std::mutex mutex_;
  std::string unflushed_object_;
  int64_t active_bytes_ = 0;  // Put since it last asked for a flush.
};

}  // namespace cleave::store
