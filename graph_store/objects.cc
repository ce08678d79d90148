// Reads and writes the arrays of objects, block by block.

#include <limits>

#include "absl/log/log.h"
#include "graph_store/database.h"
#include "graph_store/rocks.h"

namespace cleave::store {

struct ArrayReader::Cursor {
  // Loads the block that holds `offset`, or none if the array ends there.
  absl::Status Seek(int64_t offset) {
    iterator->Seek(prefix + KeyNumber(offset + 1));
    block = {};
    if (!iterator->Valid()) return FromRocks(iterator->status());
    block = iterator->value().ToStringView();
    const std::string_view entry = iterator->key().ToStringView();
    const std::string_view key = entry.substr(0, prefix.size() + sizeof(int64_t));
    if (entry != key) {
      block = {};
      CLEAVE_ASSIGN_OR_RETURN(
          fetched, database->sharding_.others->Get(TrailingKeyNumber(entry),
                                                   absl::StrCat(database->identity_, key)));
      block = fetched;
    }
    block_start = TrailingKeyNumber(key) - std::ssize(block);
    return absl::OkStatus();
  }

  bool Holds(int64_t offset) const {
    return offset >= block_start && offset < block_start + std::ssize(block);
  }

  const Database* database = nullptr;
  std::string prefix;
  std::string end;
  rocksdb::Slice bound;
  std::unique_ptr<rocksdb::Iterator> iterator;
  std::string fetched;  // The block, if it lies on another shard.
  std::string_view block;
  int64_t block_start = 0;
};

ArrayReader::ArrayReader(std::unique_ptr<Cursor> cursor) : cursor_(std::move(cursor)) {}
ArrayReader::ArrayReader(ArrayReader&&) noexcept = default;
ArrayReader::~ArrayReader() = default;

absl::Status ArrayReader::Read(int64_t offset, int64_t size, std::string& out) {
  for (const int64_t end = offset + size; offset < end;) {
    if (!cursor_->Holds(offset)) CLEAVE_RETURN_IF_ERROR(cursor_->Seek(offset));
    if (!cursor_->Holds(offset)) {
      return absl::DataLossError(absl::StrCat("a stored array has no block at byte ", offset));
    }
    const auto piece = cursor_->block.substr(offset - cursor_->block_start, end - offset);
    out.append(piece);
    offset += std::ssize(piece);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> ArrayReader::RestOfBlock(int64_t offset) {
  if (!cursor_->Holds(offset)) CLEAVE_RETURN_IF_ERROR(cursor_->Seek(offset));
  return cursor_->Holds(offset) ? cursor_->block.substr(offset - cursor_->block_start) : "";
}

absl::Status ArrayReader::ForEachBlock(Sink<std::string_view> sink) {
  for (int64_t offset = 0;; offset += std::ssize(cursor_->block)) {
    CLEAVE_RETURN_IF_ERROR(cursor_->Seek(offset));
    if (cursor_->block.empty()) return absl::OkStatus();
    CLEAVE_RETURN_IF_ERROR(sink(cursor_->block));
  }
}

absl::StatusOr<bool> Snapshot::Has(int64_t object, ArrayId id) const {
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  options.allow_unprepared_value = true;
  const std::unique_ptr<rocksdb::Iterator> entry(db_.NewIterator(options));
  const std::string prefix = ArrayPrefix(object, id);
  entry->Seek(prefix);
  CLEAVE_RETURN_IF_ERROR(FromRocks(entry->status()));
  return entry->Valid() && entry->key().starts_with(prefix);
}

ArrayReader Snapshot::Open(int64_t object, ArrayId id) const {
  auto cursor = std::make_unique<ArrayReader::Cursor>();
  cursor->database = &database_;
  cursor->prefix = ArrayPrefix(object, id);
  cursor->end = cursor->prefix + KeyNumber(std::numeric_limits<int64_t>::max());
  cursor->bound = cursor->end;
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  options.iterate_upper_bound = &cursor->bound;
  cursor->iterator.reset(db_.NewIterator(options));
  return ArrayReader(std::move(cursor));
}

Draft::~Draft() {
  if (published_) return;
  const absl::Status status = database_.Abandon(object_);
  LOG_IF(WARNING, !status.ok()) << "unused blocks stay until the next start: " << status;
}

absl::Status Draft::Append(ArrayId id, std::string_view bytes, size_t value_bytes) {
  const std::scoped_lock lock(mutex_);
  // Publish flushes the blocks, so logging them would only write them twice.
  rocksdb::WriteOptions unlogged;
  unlogged.disableWAL = true;
  const std::string prefix = ArrayPrefix(object_, id);
  int64_t& size = array_sizes_[prefix];
  const size_t block_bytes = std::max<size_t>(1, kChunkBytes / value_bytes) * value_bytes;
  // Committing results reads the ids, and must not depend on the other shards.
  const bool stays =
      id.array == Array::kIds || id.array == Array::kIdOffsets || id.array == Array::kRemoved;
  for (size_t start = 0; start < bytes.size(); start += block_bytes) {
    const std::string_view block = bytes.substr(start, block_bytes);
    size += std::ssize(block);
    const std::string key = prefix + KeyNumber(size);
    const int shard = stays ? 0 : static_cast<int>(blocks_++ % shards_);
    if (shard == 0) {
      CLEAVE_RETURN_IF_ERROR(database_.block_writer_.Put(unlogged, key, block, memtable_bytes_));
      continue;
    }
    CLEAVE_RETURN_IF_ERROR(
        database_.sharding_.others->Put(shard, database_.identity_ + key, block));
    CLEAVE_RETURN_IF_ERROR(FromRocks(database_.db_->Put(unlogged, key + KeyNumber(shard), "")));
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
