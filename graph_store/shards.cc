#include "graph_store/shards.h"

#include <set>

#include "cleave/v1/shard.pb.h"
#include "graph_store/catalog_keys.h"
#include "graph_store/rocks.h"

namespace cleave::store {
namespace {

std::string HeldKey(std::string_view key) { return absl::StrCat(kHeldPrefix, key); }

void DeletePrefix(std::string_view prefix, rocksdb::WriteBatch& batch) {
  batch.DeleteRange(prefix, EndOfPrefix(prefix));
}

absl::Status CheckSuccession(const v1::CatalogCopy& stored, const v1::CatalogCopy& offered) {
  if (stored.identity().empty()) return absl::OkStatus();
  if (stored.identity() == offered.identity() && stored.revision() <= offered.revision()) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "it has ",
      stored.identity() == offered.identity() ? "a later copy of the catalog than shard 0's folder"
                                              : "the catalog of another store than shard 0's",
      "; start shard 0 on its latest folder, or on an empty one to have that refilled"));
}

}  // namespace

absl::Status LocalShard::PutBlock(std::string_view key, std::string_view block) {
  if (key.size() <= kBlockKeySuffixBytes) return BadInput("a block's key is too short");
  return writer_.Put(HeldKey(key), block);
}

// Shard 0 keeps the first copies that it wrote itself in its index, and not as held blocks.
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
  catalog.set_identity(head.substr(0, head.size() - kKeyNumberBytes));
  catalog.set_revision(TrailingKeyNumber(head));
  return absl::OkStatus();
}

absl::StatusOr<bool> LocalShard::WriteCatalog(const v1::CatalogCopy& catalog) {
  if (catalog.identity().empty()) return BadInput("the catalog has no identity");
  const std::scoped_lock lock(catalog_mutex_);
  v1::CatalogCopy stored;
  CLEAVE_RETURN_IF_ERROR(ReadCatalogHead(stored));
  CLEAVE_RETURN_IF_ERROR(CheckSuccession(stored, catalog));
  rocksdb::WriteBatch batch;
  if (catalog.whole()) {
    DeletePrefix(kCatalogPrefix, batch);
  } else if (stored.identity().empty() || stored.revision() != catalog.revision() - 1) {
    return false;
  }
  for (const v1::CatalogEntry& entry : catalog.entries()) {
    const std::string key = absl::StrCat(kCatalogPrefix, entry.key());
    entry.has_value() ? batch.Put(key, entry.value()) : batch.Delete(key);
  }
  batch.Put(kCatalogHeadKey, catalog.identity() + KeyNumber(catalog.revision()));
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
