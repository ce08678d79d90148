#pragma once

// What the store's uses of RocksDB have in common.

#include <rocksdb/db.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "common/rpc/status.h"
#include "graph_store/stream.h"

namespace cleave::store {

inline absl::Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsNoSpace()) {
    return absl::ResourceExhaustedError("the store's disk is full: " + status.ToString());
  }
  const std::string message = "the store's disk: " + status.ToString();
  if (status.IsNotFound()) return absl::NotFoundError(message);
  if (status.IsCorruption()) return absl::DataLossError(message);
  return absl::InternalError(message);
}

inline rocksdb::WriteOptions Synced() {
  rocksdb::WriteOptions options;
  options.sync = true;
  return options;
}

// Visits the keys that start with `prefix`, whose last byte must not be 0xff.
inline absl::Status ForEachEntry(rocksdb::DB& db, const rocksdb::Snapshot* snapshot,
                                 std::string_view prefix, Sink<rocksdb::Iterator> sink) {
  std::string end(prefix);
  ++end.back();
  const rocksdb::Slice bound(end);
  rocksdb::ReadOptions options;
  options.snapshot = snapshot;
  options.iterate_upper_bound = &bound;
  const std::unique_ptr<rocksdb::Iterator> entry(db.NewIterator(options));
  for (entry->Seek(prefix); entry->Valid(); entry->Next()) CLEAVE_RETURN_IF_ERROR(sink(*entry));
  return FromRocks(entry->status());
}

// RocksDB stops all writes once one finds the disk full, even those that would free space. So a
// block is refused while there is still room for that, and for what is not yet flushed.
inline absl::Status CheckRoom(rocksdb::DB& db, size_t bytes) {
  constexpr uint64_t kReservedBytes = uint64_t{16} << 20;
  uint64_t unflushed = 0;
  db.GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &unflushed);
  std::error_code unknown;
  const uint64_t free = std::filesystem::space(db.GetName(), unknown).available;
  if (free >= kReservedBytes + unflushed + 2 * bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "the store's disk is full; make room with 'cleave delete', or give it a larger disk");
}

// A blob file is deleted once compaction has dropped all its keys, and tables that hold only keys
// are too small to set off a compaction by themselves.
inline absl::Status ReclaimRange(rocksdb::DB& db, const rocksdb::Slice& begin,
                                 const rocksdb::Slice& end) {
  return FromRocks(db.CompactRange({}, &begin, &end));
}

}  // namespace cleave::store
