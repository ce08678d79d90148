#pragma once

// What the store's uses of RocksDB have in common.

#include <rocksdb/db.h>

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "common/status.h"

namespace cleave::store {

// Smaller values lie in tables, with the keys.
inline constexpr size_t kMinBlobBytes = 4096;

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

// Visits the keys that start with `prefix`. A value is read only if the sink calls PrepareValue.
inline absl::Status ForEachEntry(rocksdb::DB& db, std::string_view prefix,
                                 absl::FunctionRef<absl::Status(rocksdb::Iterator&)> sink) {
  std::string end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  ++end.back();
  const rocksdb::Slice bound(end);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;
  options.allow_unprepared_value = true;
  const std::unique_ptr<rocksdb::Iterator> entry(db.NewIterator(options));
  for (entry->Seek(prefix); entry->Valid(); entry->Next()) CLEAVE_RETURN_IF_ERROR(sink(*entry));
  return FromRocks(entry->status());
}

// A blob file is deleted once compaction has dropped all its keys, and tables that hold only keys
// are too small to set off a compaction by themselves.
inline absl::Status ReclaimRange(rocksdb::DB& db, const rocksdb::Slice& begin,
                                 const rocksdb::Slice& end) {
  return FromRocks(db.CompactRange({}, &begin, &end));
}

}  // namespace cleave::store
