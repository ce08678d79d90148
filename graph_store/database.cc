#include "graph_store/database.h"

#include <rocksdb/db.h>
#include <rocksdb/options.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <set>

#include "absl/log/log.h"
#include "absl/random/random.h"
#include "absl/strings/numbers.h"
#include "cleave/v1/shard.pb.h"
#include "graph_store/catalog_keys.h"
#include "graph_store/id_pages.h"
#include "graph_store/names.h"
#include "graph_store/placement.h"
#include "graph_store/previews.h"
#include "graph_store/remote_view.h"
#include "graph_store/rocks.h"

namespace cleave::store {
namespace {

constexpr std::string_view kFormatKey = "format";
constexpr std::string_view kCopiesKey = "copies";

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
  // Blocks go to blob files, so compaction moves only their keys. Features barely compress.
  options.enable_blob_files = true;
  options.min_blob_size = kMinBlobBytes;
  options.compression = rocksdb::kNoCompression;
  // BlockWriter flushes sooner, as each call's budget asks.
  options.write_buffer_size = size_t{32} << 20;
  options.max_write_buffer_number = 2;
  // The disk then works during a flush, and not only in the sync that ends it.
  options.bytes_per_sync = size_t{2} << 20;
  // Each job's results are a blob file, which without a limit would stay open once read.
  options.max_open_files = 32;
  options.table_cache_numshardbits = 0;
  options.allow_fallocate = false;
  options.keep_log_file_num = 2;
  // Every training checkpoint adds to RocksDB's info log and MANIFEST, so both are capped.
  options.max_log_file_size = size_t{1} << 20;
  options.max_manifest_file_size = size_t{1} << 20;
  return options;
}

absl::StatusOr<Record> RecordIn(const v1::ReadView& view, const std::string& key) {
  const auto found = std::ranges::find(view.records(), key, &v1::CatalogEntry::key);
  if (found == view.records().end()) return absl::NotFoundError("no record " + Quoted(key));
  return DecodeRecord(key, found->value());
}

}  // namespace

Snapshot::~Snapshot() {
  std::vector<int64_t> unused;
  {
    const std::scoped_lock lock(database_.readers_mutex_);
    for (const int64_t object : held_) {
      const auto readers = database_.readers_.find(object);
      if (--readers->second.count > 0) continue;
      if (readers->second.released) unused.push_back(object);
      database_.readers_.erase(readers);
    }
  }
  database_.Free(unused);
}

absl::Status Snapshot::AtOneMoment(absl::FunctionRef<absl::Status()> read) const {
  if (at_one_moment_ || view_ != nullptr) return read();
  const std::shared_lock lock(database_.mutex_);
  at_one_moment_ = true;
  absl::Status status = read();
  at_one_moment_ = false;
  return status;
}

void Snapshot::HoldLocked(const std::vector<int64_t>& objects) const {
  for (const int64_t object : objects) {
    if (held_.insert(object).second) ++database_.readers_[object].count;
  }
}

void Snapshot::Hold(int64_t object) const {
  const std::scoped_lock lock(database_.readers_mutex_);
  HoldLocked({object});
}

absl::StatusOr<Record> Snapshot::Get(const std::string& key) const {
  if (view_ != nullptr) return RecordIn(view_->catalog, key);
  const std::scoped_lock lock(database_.readers_mutex_);
  absl::StatusOr<Record> record = database_.ReadRecord(key);
  if (!record.ok()) return record;
  HoldLocked(record->objects);
  keys_read_.insert(key);
  return record;
}

absl::Status Snapshot::CopyRecordsTo(v1::ReadView& view) const {
  for (const std::string& key : keys_read_) {
    CLEAVE_ASSIGN_OR_RETURN(const Record record, database_.ReadRecord(key));
    v1::CatalogEntry& entry = *view.add_records();
    entry.set_key(key);
    entry.set_value(EncodeRecord(record));
  }
  return absl::OkStatus();
}

absl::Status Snapshot::CopyIndexTo(v1::ReadView& view) const {
  view.set_identity(database_.identity_);
  view.set_copies(database_.sharding_.copies);
  for (const int64_t object : held_) {
    CLEAVE_RETURN_IF_ERROR(database_.ReadIndex(object, *view.add_objects()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Record>> Snapshot::Scan(std::string_view prefix) const {
  if (view_ != nullptr) return absl::UnimplementedError("a view's records cannot be scanned");
  std::vector<Record> records;
  const auto add = [&](rocksdb::Iterator& entry) -> absl::Status {
    if (!entry.PrepareValue()) return FromRocks(entry.status());
    CLEAVE_ASSIGN_OR_RETURN(records.emplace_back(),
                            DecodeRecord(entry.key().ToStringView(), entry.value().ToStringView()));
    HoldLocked(records.back().objects);
    return absl::OkStatus();
  };
  const std::scoped_lock lock(database_.readers_mutex_);
  CLEAVE_RETURN_IF_ERROR(ForEachEntry(database_.db_, prefix, add));
  return records;
}

absl::StatusOr<std::vector<std::string>> Snapshot::Keys(std::string_view prefix) const {
  std::vector<std::string> keys;
  if (view_ != nullptr) {
    for (const v1::CatalogEntry& entry : view_->catalog.records()) {
      if (entry.key().starts_with(prefix)) keys.push_back(entry.key());
    }
    return keys;
  }
  CLEAVE_RETURN_IF_ERROR(ForEachEntry(database_.db_, prefix, [&](const rocksdb::Iterator& entry) {
    keys.push_back(entry.key().ToString());
    return absl::OkStatus();
  }));
  return keys;
}

Database::Database(std::unique_ptr<DurableDb> db, const Sharding& sharding)
    : durable_(std::move(db)),
      db_(durable_->db()),
      sharding_(sharding),
      // Publishing flushes the blocks, so logging them would only write them twice.
      block_writer_(*durable_, BlockWriter::Durability::kAfterFlush),
      own_shard_(*durable_, identity_),
      id_pages_(std::make_unique<IdPages>()),
      previews_(std::make_unique<Previews>()) {}
Database::~Database() = default;

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& folder,
                                                         const Sharding& sharding) {
  const std::string context = "data folder " + folder.string();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return BadInput("cannot create ", context, ": ", error.message());

  auto db = DurableDb::Open(folder, StoreOptions());
  if (absl::IsAlreadyExists(db.status())) {
    return absl::FailedPreconditionError(
        context + " is in use by another store; stop that one, or choose another with --data");
  }
  CLEAVE_RETURN_IF_ERROR(Annotate(db.status(), context));
  std::unique_ptr<Database> database(new Database(*std::move(db), sharding));
  CLEAVE_RETURN_IF_ERROR(Annotate(database->CheckFormat(), context));
  CLEAVE_RETURN_IF_ERROR(Annotate(database->CheckSharding(), context));
  if (sharding.shard == 0) CLEAVE_RETURN_IF_ERROR(Annotate(database->CheckCopies(), context));
  CLEAVE_RETURN_IF_ERROR(Annotate(database->Recover(), context));
  if (sharding.shard == 0 && sharding.copies > 1) {
    CLEAVE_RETURN_IF_ERROR(Annotate(database->BeginRun(), context));
  }
  return database;
}

absl::Status Database::CheckFormat() {
  const std::string expected = absl::StrCat(kFormatVersion);
  std::string format;
  const rocksdb::Status found = db_.Get({}, kFormatKey, &format);
  if (found.IsNotFound()) {
    if (db_.GetLatestSequenceNumber() != 0) {
      return absl::FailedPreconditionError("it holds a database that is not a graph store");
    }
    return FromRocks(durable_->Put(kFormatKey, expected));
  }
  CLEAVE_RETURN_IF_ERROR(FromRocks(found));
  if (format == expected) return absl::OkStatus();
  // Format 2 only adds to format 1. Writing the new number keeps an older store from opening the
  // folder and misreading the additions.
  if (format == "1") return FromRocks(durable_->Put(kFormatKey, expected));
  return absl::FailedPreconditionError(
      absl::StrCat("it has format ", Quoted(format), ", and this store reads format ", expected));
}

absl::StatusOr<std::string> Database::Remember(std::string_view key, const std::string& initial) {
  std::string value;
  const rocksdb::Status found = db_.Get({}, key, &value);
  CLEAVE_RETURN_IF_ERROR(FromRocks(found.IsNotFound() ? durable_->Put(key, initial) : found));
  return found.ok() ? value : initial;
}

absl::Status Database::CheckCopies() {
  std::string stored;
  if (sharding_.copies == 1) {
    // The second copies would go stale, and could one day be taken for the real ones.
    if (!db_.Get({}, kCopiesKey, &stored).ok()) return absl::OkStatus();
    return absl::FailedPreconditionError("it keeps two copies of each block, but --copies is 1");
  }
  CLEAVE_ASSIGN_OR_RETURN(stored, Remember(kRevisionKey, KeyNumber(0)));
  revision_ = TrailingKeyNumber(stored);
  return Remember(kCopiesKey, KeyNumber(sharding_.copies)).status();
}

absl::Status Database::CheckSharding() {
  if (sharding_.shard == 0 && sharding_.copies > 1 &&
      db_.Get({}, kIdentityKey, &identity_).IsNotFound()) {
    CLEAVE_RETURN_IF_ERROR(RestoreCatalog());
  }
  absl::BitGen random;
  CLEAVE_ASSIGN_OR_RETURN(identity_,
                          Remember(kIdentityKey, KeyNumber(absl::Uniform<uint64_t>(random))));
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
  RemoveUnlistedBlobFiles(db_);
  std::string last;
  const rocksdb::Status found = db_.Get({}, kLastObjectKey, &last);
  if (found.IsNotFound()) return absl::OkStatus();
  CLEAVE_RETURN_IF_ERROR(FromRocks(found));
  last_object_ = TrailingKeyNumber(last);

  CLEAVE_ASSIGN_OR_RETURN(const auto drafts, ObjectsUnder(db_, kDraftPrefix));
  Free(drafts);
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
    batch.Put(SpreadKey(object), KeyNumber(shards));
    batch.Put(kShardsKey, KeyNumber(shards));
  }
  // The draft's marker must be on disk before any of its blocks. Locally it is, since memtables are
  // flushed in order, so only a draft with blocks on other shards needs a sync.
  const bool leaves = shards > 1 || sharding_.copies > 1;
  CLEAVE_RETURN_IF_ERROR(FromRocks(leaves ? durable_->Commit(batch) : db_.Write({}, &batch)));
  return std::unique_ptr<Draft>(new Draft(*this, object, shards, memtable_bytes));
}

absl::Status Database::Publish(const std::string& key, std::string_view payload,
                               const std::vector<Draft*>& drafts, IfPresent if_present) {
  Record record{key, {}, std::string(payload)};
  for (const Draft* draft : drafts) record.objects.push_back(draft->object());
  return Apply({.put = {std::move(record)}, .drafts = drafts}, if_present);
}

absl::StatusOr<Record> Database::ReadRecord(const std::string& key) const {
  std::string value;
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Get({}, key, &value)));
  return DecodeRecord(key, value);
}

absl::Status Database::Apply(const Edit& edit, IfPresent if_present) {
  if (!edit.drafts.empty()) CLEAVE_RETURN_IF_ERROR(FromRocks(durable_->Flush()));
  std::unique_lock lock(mutex_);
  rocksdb::WriteBatch batch;
  std::set<int64_t> unlisted;
  for (const std::string& key : edit.remove) {
    CLEAVE_ASSIGN_OR_RETURN(const Record record, ReadRecord(key));
    unlisted.insert(record.objects.begin(), record.objects.end());
    batch.Delete(key);
  }
  for (const Record& record : edit.put) {
    const absl::StatusOr<Record> present = ReadRecord(record.key);
    if (!absl::IsNotFound(present.status())) {
      CLEAVE_RETURN_IF_ERROR(present.status());
      if (if_present == IfPresent::kKeep) {
        return absl::AlreadyExistsError(Quoted(record.key) + " exists");
      }
      unlisted.insert(present->objects.begin(), present->objects.end());
    }
    batch.Put(record.key, EncodeRecord(record));
  }
  for (const Record& record : edit.put) {
    for (const int64_t object : record.objects) unlisted.erase(object);
  }
  // Objects that no record lists any more are marked as drafts, so that the next start frees them
  // if a crash comes before their readers finish.
  for (const int64_t object : unlisted) batch.Put(DraftKey(object), "");
  for (const Draft* draft : edit.drafts) batch.Delete(DraftKey(draft->object()));
  const bool copies = sharding_.copies > 1;
  if (copies) batch.Put(kRevisionKey, KeyNumber(revision_ + 1));
  CLEAVE_RETURN_IF_ERROR(FromRocks(durable_->Commit(batch)));
  ++revision_;
  absl::Status copied = copies ? CopyChange(edit, unlisted) : absl::OkStatus();
  if (!copied.ok()) NoteMissedWrite(kStandbyShard);
  lock.unlock();
  for (Draft* draft : edit.drafts) draft->published_ = true;
  // This folder is outdated, so what it would free may be in use.
  if (absl::IsFailedPrecondition(copied)) return copied;
  Release({unlisted.begin(), unlisted.end()});
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<BackupFiles>> Database::Backup(
    absl::FunctionRef<absl::Status()> meanwhile) {
  // Blocks bypass the write-ahead log, so a record published during the copy could be in the backup
  // without its blocks.
  const std::shared_lock lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(auto files, durable_->Backup());
  CLEAVE_RETURN_IF_ERROR(meanwhile());
  return files;
}

absl::Status Database::FreeOnOtherShards() {
  CLEAVE_ASSIGN_OR_RETURN(const auto objects, ObjectsUnder(db_, kFreedPrefix));
  // A shard that is away is asked once, and holds up no other's space.
  std::vector<absl::Status> failures(sharding_.shards);
  absl::Status outcome;
  for (const int64_t object : objects) {
    std::string limit;
    CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Get({}, FreedKey(object), &limit)));
    const int64_t shards = limit.empty() ? sharding_.shards : TrailingKeyNumber(limit);
    absl::Status freed;
    for (int number = sharding_.copies > 1 ? 0 : 1; number < shards; ++number) {
      absl::Status& failure = failures.at(number);
      if (failure.ok()) failure = shard(number).FreeBlocks(identity_ + ObjectPrefix(object));
      freed.Update(failure);
    }
    outcome.Update(freed.ok() ? FromRocks(db_.Delete({}, FreedKey(object))) : freed);
  }
  return outcome;
}

Shard& Database::shard(int number) const {
  if (number == sharding_.shard) return own_shard_;
  return sharding_.others(number);
}

ScratchDisk Database::scratch_disk() const {
  return {db_.GetName(), [this](int64_t bytes) { return block_writer_.HasSpaceFor(bytes); }};
}

std::map<std::string, uint64_t> Database::Sizes() const {
  using Names = rocksdb::DB::Properties;
  std::map<std::string, uint64_t> sizes;
  db_.GetIntProperty(Names::kTotalSstFilesSize, &sizes["tables"]);
  db_.GetIntProperty(Names::kTotalBlobFileSize, &sizes["blobs"]);
  db_.GetIntProperty(Names::kCurSizeAllMemTables, &sizes["memtables"]);
  db_.GetIntProperty(Names::kEstimatePendingCompactionBytes, &sizes["pending_compaction"]);
  return sizes;
}

void Database::Release(std::vector<int64_t> objects) const {
  {
    const std::scoped_lock lock(readers_mutex_);
    std::erase_if(objects, [this](int64_t object) {
      const auto readers = readers_.find(object);
      if (readers != readers_.end()) readers->second.released = true;
      return readers != readers_.end();
    });
  }
  Free(objects);
}

void Database::Free(const std::vector<int64_t>& objects) const {
  if (objects.empty()) return;
  rocksdb::WriteBatch batch;
  for (const int64_t object : objects) {
    batch.DeleteRange(ObjectPrefix(object), ObjectPrefix(object + 1));
    batch.Delete(DraftKey(object));
    std::string unused;
    if (db_.Get({}, SpreadKey(object), &unused).ok()) {
      batch.Delete(SpreadKey(object));
      batch.Put(FreedKey(object), "");
    } else if (sharding_.copies > 1) {
      batch.Put(FreedKey(object), KeyNumber(kStandbyShard + 1));
    }
  }
  const auto [first, last] = std::ranges::minmax(objects);
  absl::Status status = FromRocks(db_.Write({}, &batch));
  if (status.ok()) status = ReclaimRange(db_, ObjectPrefix(first), ObjectPrefix(last + 1));
  LOG_IF(WARNING, !status.ok()) << "unused blocks stay until the next start: " << status;
}

}  // namespace cleave::store
