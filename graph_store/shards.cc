#include "graph_store/shards.h"

#include <algorithm>
#include <set>

#include "absl/random/random.h"
#include "cleave/v1/shard.pb.h"
#include "graph_store/catalog_keys.h"
#include "graph_store/rocks.h"

namespace cleave::store {
namespace {

std::string HeldKey(std::string_view key) { return absl::StrCat(kHeldPrefix, key); }

void DeletePrefix(std::string_view prefix, rocksdb::WriteBatch& batch) {
  batch.DeleteRange(prefix, EndOfPrefix(prefix));
}

// Revisions alone cannot tell: an outdated folder that has run for a while reaches the same ones.
bool DescendsFrom(const v1::CatalogCopy& offered, const v1::CatalogCopy& stored) {
  if (offered.run() == stored.run()) return stored.revision() <= offered.revision();
  return std::ranges::any_of(offered.earlier_runs(), [&](const v1::CatalogRun& earlier) {
    return earlier.run() == stored.run() && stored.revision() <= earlier.last_revision();
  });
}

absl::Status CheckSuccession(const v1::CatalogCopy& stored, const v1::CatalogCopy& offered) {
  if (stored.identity().empty()) return absl::OkStatus();
  if (stored.identity() == offered.identity() && DescendsFrom(offered, stored)) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "it has ",
      stored.identity() == offered.identity() ? "a later copy of the catalog than shard 0's folder"
                                              : "the catalog of another store than shard 0's",
      "; start shard 0 on its latest folder, or on an empty one to have that refilled"));
}

}  // namespace

LocalShard::LocalShard(DurableDb& db, const std::string& identity)
    : db_(db),
      identity_(identity),
      run_(absl::Uniform<uint64_t>(absl::BitGen())),
      writer_(db, BlockWriter::Durability::kCommitted) {}

absl::Status LocalShard::PutBlock(std::string_view key, std::string_view block,
                                  std::string_view file_group) {
  if (key.size() <= kBlockKeySuffixBytes) return BadInput("a block's key is too short");
  return writer_.Put(HeldKey(key), block, kLeanMemtableBytes, file_group);
}

// On shard 0, a block that it wrote itself lies under "block/", and only second and refilled copies
// lie under "held/".
absl::StatusOr<std::string> LocalShard::GetBlock(std::string_view key, int64_t most_bytes) {
  std::string block;
  rocksdb::Status status = db_.db().Get({}, HeldKey(key), &block);
  if (status.IsNotFound() && key.starts_with(absl::StrCat(identity_, kBlockPrefix))) {
    status = db_.db().Get({}, key.substr(identity_.size()), &block);
  }
  if (status.IsNotFound()) {
    return absl::DataLossError("a block is missing; is --data the folder that this shard had?");
  }
  CLEAVE_RETURN_IF_ERROR(FromRocks(status));
  if (most_bytes > 0 && most_bytes < std::ssize(block)) block.resize(most_bytes);
  return block;
}

absl::Status LocalShard::FreeBlocks(std::string_view prefix) {
  if (prefix.empty()) return BadInput("the prefix of the blocks to free is empty");
  const std::string begin = HeldKey(prefix);
  rocksdb::WriteBatch batch;
  DeletePrefix(begin, batch);
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Commit(batch)));
  return ReclaimRange(db_.db(), begin, EndOfPrefix(begin));
}

absl::StatusOr<std::vector<std::string>> LocalShard::ListBlocks(std::string_view prefix,
                                                                size_t key_bytes) {
  std::set<std::string> keys;
  CLEAVE_RETURN_IF_ERROR(ForEachEntry(db_.db(), HeldKey(prefix), [&](rocksdb::Iterator& entry) {
    keys.emplace(entry.key().ToStringView().substr(kHeldPrefix.size(), key_bytes));
    return absl::OkStatus();
  }));
  const auto add_indexed = [&](rocksdb::Iterator& entry) {
    if (entry.key().size() == kBlockKeyBytes) {
      keys.insert((identity_ + entry.key().ToString()).substr(0, key_bytes));
    }
    return absl::OkStatus();
  };
  if (prefix.starts_with(absl::StrCat(identity_, kBlockPrefix))) {
    CLEAVE_RETURN_IF_ERROR(ForEachEntry(db_.db(), prefix.substr(identity_.size()), add_indexed));
  }
  return std::vector(keys.begin(), keys.end());
}

absl::Status LocalShard::ReadCatalogHead(v1::CatalogCopy& catalog) {
  std::string head;
  const rocksdb::Status found = db_.db().Get({}, kCatalogHeadKey, &head);
  if (found.IsNotFound()) return absl::OkStatus();
  CLEAVE_RETURN_IF_ERROR(FromRocks(found));
  if (catalog.MergeFromString(head)) return absl::OkStatus();
  return absl::DataLossError("its copy of the catalog is damaged");
}

absl::StatusOr<bool> LocalShard::WriteCatalog(const v1::CatalogCopy& catalog) {
  if (catalog.identity().empty()) return BadInput("the catalog has no identity");
  const std::scoped_lock lock(catalog_mutex_);
  v1::CatalogCopy stored;
  CLEAVE_RETURN_IF_ERROR(ReadCatalogHead(stored));
  rocksdb::WriteBatch batch;
  if (catalog.whole()) {
    CLEAVE_RETURN_IF_ERROR(CheckSuccession(stored, catalog));
    DeletePrefix(kCatalogPrefix, batch);
    *stored.mutable_earlier_runs() = catalog.earlier_runs();
  } else if (stored.run() != catalog.run() || stored.revision() != catalog.revision() - 1) {
    return false;
  }
  for (const v1::CatalogEntry& entry : catalog.entries()) {
    const std::string key = absl::StrCat(kCatalogPrefix, entry.key());
    entry.has_value() ? batch.Put(key, entry.value()) : batch.Delete(key);
  }
  stored.set_identity(catalog.identity());
  stored.set_run(catalog.run());
  stored.set_revision(catalog.revision());
  batch.Put(kCatalogHeadKey, stored.SerializeAsString());
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_.Commit(batch)));
  return true;
}

absl::Status LocalShard::ReadCatalog(v1::CatalogCopy& catalog) {
  const std::scoped_lock lock(catalog_mutex_);
  catalog.Clear();
  catalog.set_whole(true);
  CLEAVE_RETURN_IF_ERROR(ReadCatalogHead(catalog));
  return ForEachEntry(db_.db(), kCatalogPrefix, [&](rocksdb::Iterator& stored) {
    if (!stored.PrepareValue()) return FromRocks(stored.status());
    v1::CatalogEntry& entry = *catalog.add_entries();
    entry.set_key(stored.key().ToStringView().substr(kCatalogPrefix.size()));
    entry.set_value(stored.value().ToStringView());
    return absl::OkStatus();
  });
}

}  // namespace cleave::store
