#include "graph_store/block_writer.h"

#include "graph_store/disk_space.h"
#include "graph_store/rocks.h"
#include "graph_store/schema.h"

namespace cleave::store {

bool BlockWriter::HasSpaceFor(int64_t bytes) const {
  uint64_t unflushed = 0;
  db_.GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &unflushed);
  return HasFreeSpace(db_.GetName(), unflushed + bytes);
}

absl::Status BlockWriter::Put(std::string_view key, std::string_view block, int64_t memtable_bytes,
                              std::string_view file_group) {
  const std::scoped_lock lock(mutex_);
  // Flush between objects: a blob file that held blocks of two could be deleted only with both.
  const std::string_view object =
      file_group.empty() ? key.substr(0, key.size() - kBlockKeySuffixBytes) : file_group;
  if (block.size() >= kMinBlobBytes && object != unflushed_object_) {
    CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Flush({})));
    unflushed_object_ = object;
    active_bytes_ = 0;
  } else if (active_bytes_ > 0 && active_bytes_ + std::ssize(block) > memtable_bytes) {
    // Starts a flush. The call blocks only while the previous flush is still running.
    rocksdb::FlushOptions in_background;
    in_background.wait = false;
    CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Flush(in_background)));
    active_bytes_ = 0;
  }
  if (!HasSpaceFor(2 * std::ssize(block))) return DiskIsFull();
  active_bytes_ += std::ssize(block);
  if (durability_ == Durability::kCommitted) return FromRocks(durable_.Put(key, block));
  rocksdb::WriteOptions unlogged;
  unlogged.disableWAL = true;
  return FromRocks(db_.Put(unlogged, key, block));
}

}  // namespace cleave::store
