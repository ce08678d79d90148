#pragma once

// Helpers for the few files of the store that call RocksDB directly.

#include <rocksdb/db.h>

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "common/status.h"

namespace cleave::store {

// Values of this size or more go to RocksDB's blob files. Smaller ones lie in tables with their
// keys.
inline constexpr size_t kMinBlobBytes = 4096;

// Converts a status. A full disk is RESOURCE_EXHAUSTED, and corruption is DATA_LOSS.
inline absl::Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsNoSpace()) {
    return absl::ResourceExhaustedError("the store's disk is full: " + status.ToString());
  }
  const std::string message = "the store's disk: " + status.ToString();
  // The folder has been deleted under the store. With two copies it comes back, so jobs should
  // wait.
  if (status.IsIOError() && status.IsPathNotFound()) return absl::UnavailableError(message);
  if (status.IsNotFound()) return absl::NotFoundError(message);
  if (status.IsCorruption()) return absl::DataLossError(message);
  return absl::InternalError(message);
}

// The first key after all those that start with `prefix`.
inline std::string EndOfPrefix(std::string_view prefix) {
  std::string end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  ++end.back();
  return end;
}

// Visits the keys that start with `prefix`, in order, until the sink's first error. To read a value
// the sink must first call the iterator's PrepareValue, so a scan of keys loads no blobs.
inline absl::Status ForEachEntry(rocksdb::DB& db, std::string_view prefix,
                                 absl::FunctionRef<absl::Status(rocksdb::Iterator&)> sink) {
  const std::string end = EndOfPrefix(prefix);
  const rocksdb::Slice bound(end);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;
  options.allow_unprepared_value = true;
  const std::unique_ptr<rocksdb::Iterator> entry(db.NewIterator(options));
  for (entry->Seek(prefix); entry->Valid(); entry->Next()) CLEAVE_RETURN_IF_ERROR(sink(*entry));
  return FromRocks(entry->status());
}

// Frees the disk space of a range of keys that has been deleted. A blob file goes only once
// compaction has dropped all its keys, and tables that hold only keys are too small to set off a
// compaction by themselves.
inline absl::Status ReclaimRange(rocksdb::DB& db, const rocksdb::Slice& begin,
                                 const rocksdb::Slice& end) {
  return FromRocks(db.CompactRange({}, &begin, &end));
}

}  // namespace cleave::store
