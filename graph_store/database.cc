#include "graph_store/database.h"

#include <rocksdb/db.h>
#include <rocksdb/options.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <limits>

#include "absl/log/log.h"
#include "absl/strings/match.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

constexpr std::string_view kFormatKey = "format";
constexpr std::string_view kLastObjectKey = "last-object";
constexpr std::string_view kDraftPrefix = "draft/";

std::string DraftKey(int64_t object) { return absl::StrCat(kDraftPrefix, KeyNumber(object)); }

std::string ObjectPrefix(int64_t object) { return "block/" + KeyNumber(object); }

// A block's key is this, and then the offset at which the block ends.
std::string ArrayPrefix(int64_t object, ArrayId id) {
  return ObjectPrefix(object) + KeyNumber(id.vertex_type) + static_cast<char>(id.array);
}

absl::Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const std::string message = "the store's disk: " + status.ToString();
  if (status.IsNotFound()) return absl::NotFoundError(message);
  if (status.IsNoSpace()) return absl::ResourceExhaustedError(message);
  if (status.IsCorruption()) return absl::DataLossError(message);
  return absl::InternalError(message);
}

rocksdb::Options StoreOptions() {
  rocksdb::Options options;
  options.create_if_missing = true;
  // Blocks go to blob files, so compaction moves only their keys. Features barely compress.
  options.enable_blob_files = true;
  options.min_blob_size = 4096;
  options.compression = rocksdb::kNoCompression;
  options.write_buffer_size = size_t{32} << 20;
  options.max_write_buffer_number = 4;
  options.allow_fallocate = false;
  options.keep_log_file_num = 2;
  return options;
}

rocksdb::WriteOptions Synced() {
  rocksdb::WriteOptions options;
  options.sync = true;
  return options;
}

std::string EncodeRecord(const std::vector<Draft*>& drafts, std::string_view payload) {
  std::string value = KeyNumber(std::ssize(drafts));
  for (const Draft* draft : drafts) value += KeyNumber(draft->object());
  return value.append(payload);
}

absl::StatusOr<Record> DecodeRecord(std::string_view key, std::string_view value) {
  const auto number = [&](size_t index) { return TrailingKeyNumber(value.substr(8 * index, 8)); };
  if (value.size() < 8 || number(0) < 1 || number(0) >= std::ssize(value) / 8) {
    return absl::DataLossError("the store's record " + Quoted(key) + " is damaged");
  }
  Record record;
  record.key = key;
  for (int64_t i = 1; i <= number(0); ++i) record.objects.push_back(number(i));
  record.payload = value.substr(8 * (record.objects.size() + 1));
  return record;
}

// Visits the keys that start with `prefix`, whose last byte must not be 0xff.
absl::Status ForEachEntry(rocksdb::DB& db, const rocksdb::Snapshot* snapshot,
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

void DeleteBlocks(const std::vector<int64_t>& objects, rocksdb::WriteBatch& batch) {
  for (const int64_t object : objects) {
    batch.DeleteRange(ObjectPrefix(object), ObjectPrefix(object + 1));
  }
}

}  // namespace

struct ArrayReader::Cursor {
  // Loads the block that holds `offset`, or none if the array ends there.
  absl::Status Seek(int64_t offset) {
    iterator->Seek(prefix + KeyNumber(offset + 1));
    block = {};
    if (!iterator->Valid()) return FromRocks(iterator->status());
    block = iterator->value().ToStringView();
    block_start = TrailingKeyNumber(iterator->key().ToStringView()) - std::ssize(block);
    return absl::OkStatus();
  }

  bool Holds(int64_t offset) const {
    return offset >= block_start && offset < block_start + std::ssize(block);
  }

  std::string prefix;
  std::string end;
  rocksdb::Slice bound;
  std::unique_ptr<rocksdb::Iterator> iterator;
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

absl::Status ArrayReader::ForEachBlock(Sink<std::string_view> sink) {
  for (int64_t offset = 0;; offset += std::ssize(cursor_->block)) {
    CLEAVE_RETURN_IF_ERROR(cursor_->Seek(offset));
    if (cursor_->block.empty()) return absl::OkStatus();
    CLEAVE_RETURN_IF_ERROR(sink(cursor_->block));
  }
}

Snapshot::Snapshot(const Database& database) : db_(*database.db_), snapshot_(db_.GetSnapshot()) {}

Snapshot::~Snapshot() { db_.ReleaseSnapshot(snapshot_); }

absl::StatusOr<Record> Snapshot::Get(const std::string& key) const {
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  std::string value;
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Get(options, key, &value)));
  return DecodeRecord(key, value);
}

absl::StatusOr<std::vector<Record>> Snapshot::Scan(std::string_view prefix) const {
  std::vector<Record> records;
  const auto add = [&](const rocksdb::Iterator& entry) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(records.emplace_back(),
                            DecodeRecord(entry.key().ToStringView(), entry.value().ToStringView()));
    return absl::OkStatus();
  };
  CLEAVE_RETURN_IF_ERROR(ForEachEntry(db_, snapshot_, prefix, add));
  return records;
}

ArrayReader Snapshot::Open(int64_t object, ArrayId id) const {
  auto cursor = std::make_unique<ArrayReader::Cursor>();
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
  // Publish flushes the blocks, so logging them would only write them twice.
  rocksdb::WriteOptions unlogged;
  unlogged.disableWAL = true;
  const std::string prefix = ArrayPrefix(object_, id);
  int64_t& size = array_sizes_[prefix];
  const size_t block_bytes = std::max<size_t>(1, kChunkBytes / value_bytes) * value_bytes;
  for (size_t start = 0; start < bytes.size(); start += block_bytes) {
    const std::string_view block = bytes.substr(start, block_bytes);
    size += std::ssize(block);
    CLEAVE_RETURN_IF_ERROR(
        FromRocks(database_.db_->Put(unlogged, prefix + KeyNumber(size), block)));
  }
  return absl::OkStatus();
}

Database::Database(std::unique_ptr<rocksdb::DB> db) : db_(std::move(db)) {}
Database::~Database() = default;

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& folder) {
  const std::string context = "data folder " + folder.string();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return BadInput("cannot create ", context, ": ", error.message());

  std::unique_ptr<rocksdb::DB> db;
  const rocksdb::Status opened = rocksdb::DB::Open(StoreOptions(), folder.string(), &db);
  // RocksDB has no code of its own for a lock that is held.
  if (absl::StrContains(opened.ToString(), "While lock file") ||
      absl::StrContains(opened.ToString(), "lock hold by current process")) {
    return absl::FailedPreconditionError(
        context + " is in use by another store; stop that one, or choose another with --data");
  }
  CLEAVE_RETURN_IF_ERROR(Annotate(FromRocks(opened), context));
  std::unique_ptr<Database> database(new Database(std::move(db)));
  CLEAVE_RETURN_IF_ERROR(Annotate(database->CheckFormat(), context));
  CLEAVE_RETURN_IF_ERROR(Annotate(database->Recover(), context));
  return database;
}

absl::Status Database::CheckFormat() {
  const std::string expected = absl::StrCat(kFormatVersion);
  std::string format;
  const rocksdb::Status found = db_->Get({}, kFormatKey, &format);
  if (found.IsNotFound()) {
    if (db_->GetLatestSequenceNumber() != 0) {
      return absl::FailedPreconditionError("it holds a database that is not a graph store");
    }
    return FromRocks(db_->Put(Synced(), kFormatKey, expected));
  }
  CLEAVE_RETURN_IF_ERROR(FromRocks(found));
  if (format == expected) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("it has format ", Quoted(format), ", and this store reads format ", expected));
}

absl::Status Database::Recover() {
  std::string last;
  const rocksdb::Status found = db_->Get({}, kLastObjectKey, &last);
  if (found.IsNotFound()) return absl::OkStatus();
  CLEAVE_RETURN_IF_ERROR(FromRocks(found));
  last_object_ = TrailingKeyNumber(last);

  std::vector<int64_t> drafts;
  CLEAVE_RETURN_IF_ERROR(
      ForEachEntry(*db_, nullptr, kDraftPrefix, [&](const rocksdb::Iterator& entry) {
        drafts.push_back(TrailingKeyNumber(entry.key().ToStringView()));
        return absl::OkStatus();
      }));
  for (const int64_t object : drafts) CLEAVE_RETURN_IF_ERROR(Abandon(object));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Draft>> Database::NewDraft() {
  const std::scoped_lock lock(mutex_);
  const int64_t object = ++last_object_;
  // Unsynced: memtables reach the disk in order, so no block gets there before this marker.
  rocksdb::WriteBatch batch;
  batch.Put(kLastObjectKey, KeyNumber(object));
  batch.Put(DraftKey(object), "");
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Write({}, &batch)));
  return std::unique_ptr<Draft>(new Draft(*this, object));
}

absl::Status Database::Publish(const std::string& key, std::string_view payload,
                               const std::vector<Draft*>& drafts, IfPresent if_present) {
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Flush({})));
  std::vector<int64_t> replaced;
  {
    const std::scoped_lock lock(mutex_);
    const absl::StatusOr<Record> present = Snapshot(*this).Get(key);
    if (present.ok()) {
      if (if_present == IfPresent::kKeep) return absl::AlreadyExistsError(Quoted(key) + " exists");
      replaced = present->objects;
    } else if (!absl::IsNotFound(present.status())) {
      return present.status();
    }
    rocksdb::WriteBatch batch;
    DeleteBlocks(replaced, batch);
    for (const Draft* draft : drafts) batch.Delete(DraftKey(draft->object()));
    batch.Put(key, EncodeRecord(drafts, payload));
    CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Write(Synced(), &batch)));
  }
  for (Draft* draft : drafts) draft->published_ = true;
  ReclaimSpace(replaced);
  return absl::OkStatus();
}

absl::Status Database::Remove(const std::string& key) {
  Record record;
  {
    const std::scoped_lock lock(mutex_);
    CLEAVE_ASSIGN_OR_RETURN(record, Snapshot(*this).Get(key));
    rocksdb::WriteBatch batch;
    batch.Delete(key);
    DeleteBlocks(record.objects, batch);
    CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Write(Synced(), &batch)));
  }
  ReclaimSpace(record.objects);
  return absl::OkStatus();
}

absl::Status Database::Abandon(int64_t object) {
  rocksdb::WriteBatch batch;
  DeleteBlocks({object}, batch);
  batch.Delete(DraftKey(object));
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Write({}, &batch)));
  ReclaimSpace({object});
  return absl::OkStatus();
}

// A blob file is deleted once compaction has dropped all its keys, and tables that hold only keys
// are too small to set off a compaction by themselves.
void Database::ReclaimSpace(const std::vector<int64_t>& objects) {
  if (objects.empty()) return;
  const auto [first, last] = std::ranges::minmax(objects);
  const std::string begin_key = ObjectPrefix(first);
  const std::string end_key = ObjectPrefix(last + 1);
  const rocksdb::Slice begin(begin_key);
  const rocksdb::Slice end(end_key);
  const absl::Status status = FromRocks(db_->CompactRange({}, &begin, &end));
  LOG_IF(WARNING, !status.ok()) << "freed blocks stay until a later compaction: " << status;
}

}  // namespace cleave::store
