// With two copies, shard 0 keeps a copy of its catalog on shard 1, and takes it back if it starts
// on an empty folder. The copy has every record, and the index of every object that a record lists.
//
// Shard 0 commits a change first and copies it second, so the copy is never ahead of it. A folder
// lists the runs of shard 0 that it has been through, as a Raft log has terms. A copy that is not
// in that history shows that shard 0 runs on an outdated folder, and shard 1 then refuses it.

#include <algorithm>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "cleave/v1/shard.pb.h"
#include "graph_store/catalog_keys.h"
#include "graph_store/database.h"
#include "graph_store/placement.h"
#include "graph_store/rocks.h"

namespace cleave::store {
namespace {

constexpr std::string_view kIndexPrefix = "index/";

std::string IndexKey(int64_t object) { return absl::StrCat(kIndexPrefix, KeyNumber(object)); }

void AddEntry(const std::string& key, std::string value, v1::CatalogCopy& catalog) {
  v1::CatalogEntry& entry = *catalog.add_entries();
  entry.set_key(key);
  entry.set_value(std::move(value));
}

absl::Status AddIndex(const Database& database, int64_t object, v1::CatalogCopy& catalog) {
  v1::ObjectIndex index;
  CLEAVE_RETURN_IF_ERROR(database.ReadIndex(object, index));
  AddEntry(IndexKey(object), index.SerializeAsString(), catalog);
  return absl::OkStatus();
}

absl::Status ForEachRecord(rocksdb::DB& db, Sink<Record> sink) {
  rocksdb::ReadOptions options;
  options.allow_unprepared_value = true;
  const std::unique_ptr<rocksdb::Iterator> entry(db.NewIterator(options));
  for (entry->SeekToFirst(); entry->Valid();) {
    const std::string key = entry->key().ToString();
    const std::string prefix = key.substr(0, key.find('/') + 1);
    if (std::ranges::count(kEnginePrefixes, prefix) > 0) {
      entry->Seek(EndOfPrefix(prefix));
      continue;
    }
    if (!prefix.empty()) {
      if (!entry->PrepareValue()) break;
      CLEAVE_ASSIGN_OR_RETURN(const Record record,
                              DecodeRecord(key, entry->value().ToStringView()));
      CLEAVE_RETURN_IF_ERROR(sink(record));
    }
    entry->Next();
  }
  return FromRocks(entry->status());
}

// Returns how many shards the object's blocks need.
int RestoreIndex(const v1::ObjectIndex& index, rocksdb::WriteBatch& batch) {
  int shards = index.shards();
  ForEachIndexedBlock(index, [&](const std::string& key, int shard) {
    batch.Put(key + KeyNumber(shard), "");
    shards = std::max(shards, shard + 1);
  });
  if (shards > 1) batch.Put(SpreadKey(index.object()), KeyNumber(index.shards()));
  return shards;
}

}  // namespace

absl::Status Database::RestoreCatalog() {
  v1::CatalogCopy catalog;
  CLEAVE_RETURN_IF_ERROR(shard(kStandbyShard).ReadCatalog(catalog));
  if (catalog.identity().empty()) return absl::OkStatus();
  rocksdb::WriteBatch batch;
  int shards = 1;
  int64_t last_object = 0;
  for (const v1::CatalogEntry& entry : catalog.entries()) {
    if (!entry.key().starts_with(kIndexPrefix)) {
      batch.Put(entry.key(), entry.value());
      continue;
    }
    v1::ObjectIndex index;
    if (!index.ParseFromString(entry.value())) {
      return absl::DataLossError("shard 1's copy of the catalog is damaged");
    }
    shards = std::max(shards, RestoreIndex(index, batch));
    last_object = std::max(last_object, index.object());
  }
  v1::CatalogCopy runs;
  runs.set_run(catalog.run());
  *runs.mutable_earlier_runs() = catalog.earlier_runs();
  batch.Put(kRunsKey, runs.SerializeAsString());
  batch.Put(kRevisionKey, KeyNumber(catalog.revision()));
  batch.Put(kLastObjectKey, KeyNumber(last_object));
  batch.Put(kShardsKey, KeyNumber(shards));
  batch.Put(kIdentityKey, catalog.identity());
  CLEAVE_RETURN_IF_ERROR(FromRocks(durable_->Commit(batch)));
  LOG(INFO) << "the folder was empty, so the catalog has been taken from shard 1";
  return absl::OkStatus();
}

absl::Status Database::BeginRun() {
  CLEAVE_ASSIGN_OR_RETURN(const std::string stored, Remember(kRunsKey, ""));
  v1::CatalogCopy runs;
  if (!runs.ParseFromString(stored)) return absl::DataLossError("its list of runs is damaged");
  v1::CatalogRun& previous = *runs.add_earlier_runs();
  previous.set_run(runs.run());
  previous.set_last_revision(revision_);
  runs.set_run(own_shard_.run());
  // A lost or a later folder may have put blocks on the other shards, under objects' numbers that
  // this one has not reached. Numbers that follow the clock cannot meet those.
  last_object_ = std::max(last_object_, absl::ToUnixMicros(absl::Now()));
  return FromRocks(durable_->Put(kRunsKey, runs.SerializeAsString()));
}

absl::Status Database::CopyCatalog() const {
  const std::shared_lock lock(mutex_);
  return CopyCatalogLocked();
}

absl::Status Database::CopyCatalogLocked() const {
  std::string runs;
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Get({}, kRunsKey, &runs)));
  v1::CatalogCopy catalog;
  if (!catalog.ParseFromString(runs)) return absl::DataLossError("the list of runs is damaged");
  catalog.set_identity(identity_);
  catalog.set_revision(revision_);
  catalog.set_whole(true);
  CLEAVE_RETURN_IF_ERROR(ForEachRecord(db_, [&](const Record& record) -> absl::Status {
    AddEntry(record.key, EncodeRecord(record), catalog);
    for (const int64_t object : record.objects) {
      CLEAVE_RETURN_IF_ERROR(AddIndex(*this, object, catalog));
    }
    return absl::OkStatus();
  }));
  return shard(kStandbyShard).WriteCatalog(catalog).status();
}

absl::Status Database::CopyChange(const Edit& edit, const std::set<int64_t>& unlisted) const {
  v1::CatalogCopy change;
  change.set_identity(identity_);
  change.set_run(own_shard_.run());
  change.set_revision(revision_);
  for (const std::string& key : edit.remove) change.add_entries()->set_key(key);
  for (const int64_t object : unlisted) change.add_entries()->set_key(IndexKey(object));
  for (const Record& record : edit.put) AddEntry(record.key, EncodeRecord(record), change);
  for (const Draft* draft : edit.drafts) {
    CLEAVE_RETURN_IF_ERROR(AddIndex(*this, draft->object(), change));
  }
  CLEAVE_ASSIGN_OR_RETURN(const bool applied, shard(kStandbyShard).WriteCatalog(change));
  return applied ? absl::OkStatus() : CopyCatalogLocked();
}

absl::StatusOr<std::set<int64_t>> Database::LiveObjects() const {
  const std::shared_lock lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const auto drafts, ObjectsUnder(db_, kDraftPrefix));
  std::set<int64_t> objects(drafts.begin(), drafts.end());
  CLEAVE_RETURN_IF_ERROR(ForEachRecord(db_, [&](const Record& record) {
    objects.insert(record.objects.begin(), record.objects.end());
    return absl::OkStatus();
  }));
  return objects;
}

}  // namespace cleave::store
