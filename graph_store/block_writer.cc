#include "graph_store/block_writer.h"

#include <filesystem>

#include "graph_store/rocks.h"
#include "graph_store/schema.h"

namespace cleave::store {
namespace {

// RocksDB stops all writes once one finds the disk full, even those that would free space. So a
// block is refused while there is still room for that, and for what is not yet flushed.
absl::Status CheckRoom(rocksdb::DB& db, size_t bytes) {
  constexpr uint64_t kReservedBytes = uint64_t{16} << 20;
  uint64_t unflushed = 0;
  db.GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &unflushed);
  std::error_code unknown;
  const uint64_t free = std::filesystem::space(db.GetName(), unknown).available;
  if (free >= kReservedBytes + unflushed + 2 * bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "the store's disk is full; make room with 'cleave delete', or give it a larger disk");
}

}  // namespace

absl::Status BlockWriter::Put(const rocksdb::WriteOptions& options, std::string_view key,
                              std::string_view block) {
  const std::scoped_lock lock(mutex_);
  // A blob file that two objects shared could be freed only with both.
  const std::string_view object = key.substr(0, key.size() - kBlockKeySuffixBytes);
  if (block.size() >= kMinBlobBytes && object != unflushed_object_) {
    CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Flush({})));
    unflushed_object_ = object;
  }
  CLEAVE_RETURN_IF_ERROR(CheckRoom(db_, block.size()));
  return FromRocks(db_.Put(options, key, block));
}

}  // namespace cleave::store
