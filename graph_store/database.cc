#include "graph_store/database.h"

#include <rocksdb/db.h>
#include <rocksdb/options.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <set>

#include "absl/log/log.h"
#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "graph_store/names.h"
#include "graph_store/rocks.h"

namespace cleave::store {
namespace {

constexpr std::string_view kFormatKey = "format";
constexpr std::string_view kLastObjectKey = "last-object";
constexpr std::string_view kDraftPrefix = "draft/";
constexpr std::string_view kSpreadPrefix = "spread/";
constexpr std::string_view kFreedPrefix = "freed/";
constexpr std::string_view kShardsKey = "shards";

std::string DraftKey(int64_t object) { return absl::StrCat(kDraftPrefix, KeyNumber(object)); }
std::string SpreadKey(int64_t object) { return absl::StrCat(kSpreadPrefix, KeyNumber(object)); }
std::string FreedKey(int64_t object) { return absl::StrCat(kFreedPrefix, KeyNumber(object)); }

absl::StatusOr<std::vector<int64_t>> ObjectsUnder(rocksdb::DB& db, std::string_view prefix) {
  std::vector<int64_t> objects;
  CLEAVE_RETURN_IF_ERROR(ForEachEntry(db, nullptr, prefix, [&](const rocksdb::Iterator& entry) {
    objects.push_back(TrailingKeyNumber(entry.key().ToStringView()));
    return absl::OkStatus();
  }));
  return objects;
}

// A kill during a flush leaves a blob file that RocksDB neither knows nor removes.
void RemoveUnlistedBlobFiles(rocksdb::DB& db) {
  rocksdb::ColumnFamilyMetaData listed;
  db.GetColumnFamilyMetaData(&listed);
  std::set<uint64_t> numbers;
  for (const rocksdb::BlobMetaData& file : listed.blob_files) numbers.insert(file.blob_file_number);
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(db.GetName(), ignored)) {
    uint64_t number = 0;
    if (file.path().extension() == ".blob" &&
        absl::SimpleAtoi(file.path().stem().string(), &number) && !numbers.contains(number)) {
      std::filesystem::remove(file, ignored);
    }
  }
}

rocksdb::Options StoreOptions() {
  rocksdb::Options options;
  options.create_if_missing = true;
  // Blocks go to blob files, so compaction moves only their keys. Features barely compress.
  options.enable_blob_files = true;
  options.min_blob_size = kMinBlobBytes;
  options.compression = rocksdb::kNoCompression;
  // BlockWriter flushes sooner, as each call's budget asks.
  options.write_buffer_size = size_t{32} << 20;
  options.max_write_buffer_number = 2;
  // Each job's results are a file, which would otherwise stay open once read.
  options.max_open_files = 32;
  options.table_cache_numshardbits = 0;
  options.allow_fallocate = false;
  options.keep_log_file_num = 2;
  // Every checkpoint adds to the log and to the manifest.
  options.max_log_file_size = size_t{1} << 20;
  options.max_manifest_file_size = size_t{1} << 20;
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

}  // namespace

Snapshot::Snapshot(const Database& database)
    : database_(database), db_(*database.db_), snapshot_(db_.GetSnapshot()) {}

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

Database::Database(std::unique_ptr<rocksdb::DB> db, const Sharding& sharding)
    : db_(std::move(db)), sharding_(sharding), block_writer_(*db_), held_blocks_(*db_) {}
Database::~Database() = default;

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& folder,
                                                         const Sharding& sharding) {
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
  std::unique_ptr<Database> database(new Database(std::move(db), sharding));
  CLEAVE_RETURN_IF_ERROR(Annotate(database->CheckFormat(), context));
  CLEAVE_RETURN_IF_ERROR(Annotate(database->CheckSharding(), context));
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
  // Format 2 only adds to format 1. The new number keeps an older store from misreading that.
  if (format == "1") return FromRocks(db_->Put(Synced(), kFormatKey, expected));
  return absl::FailedPreconditionError(
      absl::StrCat("it has format ", Quoted(format), ", and this store reads format ", expected));
}

absl::StatusOr<std::string> Database::Remember(std::string_view key, const std::string& initial) {
  std::string value;
  const rocksdb::Status found = db_->Get({}, key, &value);
  CLEAVE_RETURN_IF_ERROR(FromRocks(found.IsNotFound() ? db_->Put(Synced(), key, initial) : found));
  return found.ok() ? value : initial;
}

absl::Status Database::CheckSharding() {
  absl::BitGen random;
  CLEAVE_ASSIGN_OR_RETURN(identity_,
                          Remember("identity", KeyNumber(absl::Uniform<uint64_t>(random))));
  CLEAVE_ASSIGN_OR_RETURN(const std::string shard, Remember("shard", KeyNumber(sharding_.shard)));
  if (TrailingKeyNumber(shard) != sharding_.shard) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it belongs to shard ", TrailingKeyNumber(shard), ", but --shard is ", sharding_.shard));
  }
  CLEAVE_ASSIGN_OR_RETURN(const std::string shards, Remember(kShardsKey, KeyNumber(1)));
  if (TrailingKeyNumber(shards) <= sharding_.shards) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("it has put blocks on ",
                                                    TrailingKeyNumber(shards),
                                                    " shards, but --shards is ", sharding_.shards));
}

absl::Status Database::Recover() {
  RemoveUnlistedBlobFiles(*db_);
  std::string last;
  const rocksdb::Status found = db_->Get({}, kLastObjectKey, &last);
  if (found.IsNotFound()) return absl::OkStatus();
  CLEAVE_RETURN_IF_ERROR(FromRocks(found));
  last_object_ = TrailingKeyNumber(last);

  CLEAVE_ASSIGN_OR_RETURN(const auto drafts, ObjectsUnder(*db_, kDraftPrefix));
  for (const int64_t object : drafts) CLEAVE_RETURN_IF_ERROR(Abandon(object));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Draft>> Database::NewDraft(Placement placement,
                                                          int64_t memtable_bytes) {
  const int shards = placement == Placement::kEveryShard ? sharding_.shards : 1;
  const std::scoped_lock lock(mutex_);
  const int64_t object = ++last_object_;
  rocksdb::WriteBatch batch;
  batch.Put(kLastObjectKey, KeyNumber(object));
  batch.Put(DraftKey(object), "");
  if (shards > 1) {
    batch.Put(SpreadKey(object), "");
    batch.Put(kShardsKey, KeyNumber(shards));
  }
  // Memtables reach the disk in order, so only a block on another shard could precede this marker.
  CLEAVE_RETURN_IF_ERROR(
      FromRocks(db_->Write(shards > 1 ? Synced() : rocksdb::WriteOptions(), &batch)));
  return std::unique_ptr<Draft>(new Draft(*this, object, shards, memtable_bytes));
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

absl::Status Database::Remove(const std::vector<std::string>& keys) {
  std::vector<int64_t> objects;
  {
    const std::scoped_lock lock(mutex_);
    rocksdb::WriteBatch batch;
    for (const std::string& key : keys) {
      CLEAVE_ASSIGN_OR_RETURN(const Record record, Snapshot(*this).Get(key));
      objects.insert(objects.end(), record.objects.begin(), record.objects.end());
      batch.Delete(key);
    }
    DeleteBlocks(objects, batch);
    CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Write(Synced(), &batch)));
  }
  ReclaimSpace(objects);
  return absl::OkStatus();
}

absl::Status Database::FreeOnOtherShards() {
  CLEAVE_ASSIGN_OR_RETURN(const auto objects, ObjectsUnder(*db_, kFreedPrefix));
  for (const int64_t object : objects) {
    absl::Status freed;
    for (int shard = 1; shard < sharding_.shards; ++shard) {
      freed.Update(sharding_.others->Free(shard, identity_ + ObjectPrefix(object)));
    }
    CLEAVE_RETURN_IF_ERROR(freed);
    CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Delete({}, FreedKey(object))));
  }
  return absl::OkStatus();
}

ScratchDisk Database::scratch_disk() const {
  return {db_->GetName(), [this](int64_t bytes) { return block_writer_.HasRoomFor(bytes); }};
}

std::map<std::string, uint64_t> Database::Sizes() const {
  using Names = rocksdb::DB::Properties;
  std::map<std::string, uint64_t> sizes;
  db_->GetIntProperty(Names::kTotalSstFilesSize, &sizes["tables"]);
  db_->GetIntProperty(Names::kTotalBlobFileSize, &sizes["blobs"]);
  db_->GetIntProperty(Names::kCurSizeAllMemTables, &sizes["memtables"]);
  db_->GetIntProperty(Names::kEstimatePendingCompactionBytes, &sizes["pending_compaction"]);
  return sizes;
}

void Database::DeleteBlocks(const std::vector<int64_t>& objects, rocksdb::WriteBatch& batch) {
  for (const int64_t object : objects) {
    batch.DeleteRange(ObjectPrefix(object), ObjectPrefix(object + 1));
    std::string unused;
    if (!db_->Get({}, SpreadKey(object), &unused).ok()) continue;
    batch.Delete(SpreadKey(object));
    batch.Put(FreedKey(object), "");
  }
}

absl::Status Database::Abandon(int64_t object) {
  rocksdb::WriteBatch batch;
  DeleteBlocks({object}, batch);
  batch.Delete(DraftKey(object));
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Write({}, &batch)));
  ReclaimSpace({object});
  return absl::OkStatus();
}

void Database::ReclaimSpace(const std::vector<int64_t>& objects) {
  if (objects.empty()) return;
  const auto [first, last] = std::ranges::minmax(objects);
  const absl::Status status = ReclaimRange(*db_, ObjectPrefix(first), ObjectPrefix(last + 1));
  LOG_IF(WARNING, !status.ok()) << "freed blocks stay until a later compaction: " << status;
}

}  // namespace cleave::store
