// Reads and writes the arrays of objects, block by block, on whichever shards hold them.

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>

#include "cleave/v1/shard.pb.h"
#include "graph_store/catalog_keys.h"
#include "graph_store/database.h"
#include "graph_store/placement.h"
#include "graph_store/remote_view.h"
#include "graph_store/rocks.h"

namespace cleave::store {
namespace {

// What a key of shard 0's index says.
struct IndexEntry {
  static IndexEntry Of(std::string_view key) {
    const bool has_bytes = key.size() == kBlockKeyBytes;
    return {TrailingKeyNumber(key.substr(0, kBlockKeyBytes)),
            has_bytes ? 0 : static_cast<int>(TrailingKeyNumber(key)), has_bytes};
  }

  int64_t end;
  int shard;       // That of the first copy.
  bool has_bytes;  // Whether the entry's value is the block itself.
};

// The entry of the block that holds `offset`, or nothing if the array ends before. The iterator is
// not kept, since it would stop RocksDB from deleting any file.
absl::StatusOr<std::optional<IndexEntry>> FindBlock(rocksdb::DB& db, const std::string& prefix,
                                                    int64_t offset) {
  const std::string end = prefix + KeyNumber(std::numeric_limits<int64_t>::max());
  const rocksdb::Slice bound(end);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;
  options.allow_unprepared_value = true;
  const std::unique_ptr<rocksdb::Iterator> entry(db.NewIterator(options));
  entry->Seek(prefix + KeyNumber(offset + 1));
  CLEAVE_RETURN_IF_ERROR(FromRocks(entry->status()));
  if (!entry->Valid()) return std::nullopt;
  return IndexEntry::Of(entry->key().ToStringView());
}

// Tries the block's holders in turn, and this shard first if it is one.
absl::StatusOr<std::string> FetchBlock(const Database& database, std::vector<int> holders,
                                       const std::string& key, int64_t most_bytes = 0) {
  if (holders.back() == database.sharding().shard) std::ranges::reverse(holders);
  absl::Status failure;
  for (const int holder : holders) {
    absl::StatusOr<std::string> block = database.shard(holder).GetBlock(key, most_bytes);
    if (block.ok()) return block;
    // A holder that is away may yet bring the block back.
    if (failure.ok() || absl::IsUnavailable(block.status())) failure = block.status();
  }
  return failure;
}

// One array's blocks, as a RemoteView has them.
struct ViewedArray {
  static absl::StatusOr<ViewedArray> Find(const v1::ReadView& view, int64_t object,
                                          std::string_view prefix) {
    const auto index = std::ranges::find(view.objects(), object, &v1::ObjectIndex::object);
    if (index == view.objects().end()) return BadInput("the view lacks object ", object);
    ViewedArray found{index->shards()};
    for (const v1::ArrayIndex& array : index->arrays()) {
      if (array.array() != prefix.substr(kObjectPrefixBytes)) continue;
      if (array.sizes_size() != array.shards_size()) return BadInput("the view is malformed");
      found.shards.assign(array.shards().begin(), array.shards().end());
      found.ends.assign(array.sizes().begin(), array.sizes().end());
      std::partial_sum(found.ends.begin(), found.ends.end(), found.ends.begin());
    }
    return found;
  }

  int spread;
  std::vector<int64_t> ends = {};
  std::vector<int> shards = {};
};

}  // namespace

struct ArrayReader::Cursor {
  // Loads the block that holds `offset`, or none if the array ends there. If `most_bytes` is not 0,
  // no more is needed from `offset` on.
  absl::Status Seek(int64_t offset, int64_t most_bytes = 0) {
    block = {};
    return view != nullptr ? SeekInView(offset, most_bytes) : SeekInIndex(offset);
  }

  absl::Status SeekInIndex(int64_t offset) {
    rocksdb::DB& db = database->db_;
    CLEAVE_ASSIGN_OR_RETURN(const std::optional<IndexEntry> entry, FindBlock(db, prefix, offset));
    if (!entry) return absl::OkStatus();
    const std::string key = prefix + KeyNumber(entry->end);
    const int copies = database->sharding_.copies;
    if (entry->has_bytes) {
      local.Reset();
      absl::Status read = FromRocks(db.Get({}, db.DefaultColumnFamily(), key, &local));
      if (read.ok()) Take(local.ToStringView(), entry->end);
      if (read.ok() || copies == 1) return read;
    }
    CLEAVE_ASSIGN_OR_RETURN(const int spread, database->SpreadOf(object));
    CLEAVE_ASSIGN_OR_RETURN(fetched, FetchBlock(*database, HoldersOf(entry->shard, spread, copies),
                                                database->identity_ + key));
    Take(fetched, entry->end);
    return absl::OkStatus();
  }

  absl::Status SeekInView(int64_t offset, int64_t most_bytes) {
    if (!viewed) {
      CLEAVE_ASSIGN_OR_RETURN(viewed, ViewedArray::Find(view->catalog, object, prefix));
    }
    const std::vector<int64_t>& ends = viewed->ends;
    const size_t number = std::ranges::upper_bound(ends, offset) - ends.begin();
    if (number == ends.size()) return absl::OkStatus();
    block_start = number == 0 ? 0 : ends[number - 1];
    int64_t bytes = ends[number] - block_start;
    const std::string key = view->catalog.identity() + prefix + KeyNumber(ends[number]);
    const std::vector<int> holders =
        HoldersOf(viewed->shards[number], viewed->spread, view->catalog.copies());
    const bool is_here = std::ranges::count(holders, database->sharding_.shard) > 0;
    // The edges of a stripe's last vertex reach a little way into another shard's stripe.
    const bool in_part = !is_here && offset == block_start && most_bytes > 0 && most_bytes < bytes;
    if (in_part) bytes = most_bytes;
    const auto fetch = [&] { return FetchBlock(*database, holders, key, in_part ? bytes : 0); };
    if (is_here || in_part) {
      CLEAVE_ASSIGN_OR_RETURN(fetched, fetch());
      block = fetched;
    } else {
      CLEAVE_ASSIGN_OR_RETURN(shared, view->fetched.Get(key, bytes, fetch));
      block = *shared;
    }
    if (std::ssize(block) == bytes) return absl::OkStatus();
    block = {};
    return absl::DataLossError("a stored block does not have the size that the catalog gives");
  }

  void Take(std::string_view bytes, int64_t end) {
    block = bytes;
    block_start = end - std::ssize(block);
  }

  bool Holds(int64_t offset) const {
    return offset >= block_start && offset < block_start + std::ssize(block);
  }

  const Database* database = nullptr;
  const RemoteView* view = nullptr;
  int64_t object = 0;
  std::string prefix;
  std::optional<ViewedArray> viewed;
  // One of these three has the bytes of `block`.
  rocksdb::PinnableSlice local;
  std::string fetched;
  FetchedBlocks::Block shared;
  std::string_view block;
  int64_t block_start = 0;
};

ArrayReader::ArrayReader(std::unique_ptr<Cursor> cursor) : cursor_(std::move(cursor)) {}
ArrayReader::ArrayReader(ArrayReader&&) noexcept = default;
ArrayReader::~ArrayReader() = default;

absl::Status ArrayReader::Read(int64_t offset, int64_t size, std::string& out) {
  for (const int64_t begin = offset, end = offset + size; offset < end;) {
    if (!cursor_->Holds(offset)) {
      CLEAVE_RETURN_IF_ERROR(cursor_->Seek(offset, offset > begin ? end - offset : 0));
    }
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
  const std::string prefix = ArrayPrefix(object, id);
  if (view_ != nullptr) {
    CLEAVE_ASSIGN_OR_RETURN(const auto array, ViewedArray::Find(view_->catalog, object, prefix));
    return !array.ends.empty();
  }
  CLEAVE_ASSIGN_OR_RETURN(const auto entry, FindBlock(database_.db_, prefix, 0));
  return entry.has_value();
}

absl::StatusOr<int64_t> Snapshot::Bytes(const Record& record) const {
  int64_t bytes = std::ssize(record.payload);
  for (const int64_t object : record.objects) {
    v1::ObjectIndex index;
    CLEAVE_RETURN_IF_ERROR(database_.ReadIndex(object, index));
    for (const v1::ArrayIndex& array : index.arrays()) {
      bytes = std::accumulate(array.sizes().begin(), array.sizes().end(), bytes);
    }
  }
  return bytes;
}

ArrayReader Snapshot::Open(int64_t object, ArrayId id) const {
  if (view_ == nullptr) Hold(object);
  auto cursor = std::make_unique<ArrayReader::Cursor>();
  cursor->database = &database_;
  cursor->view = view_;
  cursor->object = object;
  cursor->prefix = ArrayPrefix(object, id);
  return ArrayReader(std::move(cursor));
}

absl::StatusOr<int> Database::SpreadOf(int64_t object) const {
  std::string shards;
  const rocksdb::Status found = db_.Get({}, SpreadKey(object), &shards);
  if (!found.IsNotFound()) CLEAVE_RETURN_IF_ERROR(FromRocks(found));
  // Format 1 spread blocks without stripes, and kept no number.
  return shards.empty() ? 1 : static_cast<int>(TrailingKeyNumber(shards));
}

absl::Status Database::ReadIndex(int64_t object, v1::ObjectIndex& index) const {
  CLEAVE_ASSIGN_OR_RETURN(const int spread, SpreadOf(object));
  index.set_object(object);
  index.set_shards(spread);
  v1::ArrayIndex* array = nullptr;
  int64_t start = 0;
  return ForEachEntry(db_, ObjectPrefix(object), [&](const rocksdb::Iterator& stored) {
    const std::string_view key = stored.key().ToStringView();
    const auto name = key.substr(kObjectPrefixBytes, kBlockKeySuffixBytes - kKeyNumberBytes);
    if (array == nullptr || array->array() != name) {
      array = index.add_arrays();
      array->set_array(name);
      start = 0;
    }
    const IndexEntry entry = IndexEntry::Of(key);
    array->add_sizes(entry.end - std::exchange(start, entry.end));
    array->add_shards(entry.shard);
    return absl::OkStatus();
  });
}

Draft::~Draft() {
  if (!published_) database_.Release({object_});
}

absl::Status Draft::Append(ArrayId id, std::string_view bytes, size_t value_bytes) {
  const std::scoped_lock lock(mutex_);
  const std::string prefix = ArrayPrefix(object_, id);
  int64_t& size = array_sizes_[prefix];
  const int64_t block_bytes = RowsPerStripe(value_bytes) * value_bytes;
  // Committing results reads the ids, and must not depend on the other shards.
  const bool stays = shards_ == 1 || id.array == Array::kIds || id.array == Array::kIdOffsets ||
                     id.array == Array::kIdRuns || id.array == Array::kRemoved;
  const int64_t value_stripe = stays ? 0 : ValueStripeBytes(id.array);
  const int64_t first_shard = FirstStripeShard(object_, id.vertex_type);
  while (!bytes.empty()) {
    std::string_view block = bytes.substr(0, block_bytes);
    if (value_stripe > 0) block = block.substr(0, value_stripe - size % value_stripe);
    const int64_t stripe = size / (value_stripe > 0 ? value_stripe : block_bytes);
    bytes.remove_prefix(block.size());
    size += std::ssize(block);
    const int shard = stays ? 0 : static_cast<int>((first_shard + stripe) % shards_);
    CLEAVE_RETURN_IF_ERROR(Put(prefix + KeyNumber(size), block, shard));
  }
  return absl::OkStatus();
}

absl::Status Draft::Put(const std::string& key, std::string_view block, int first) {
  // Looking for a shard costs a call to the coordinator, which is too much for every block.
  constexpr std::chrono::seconds kRetryAfter{2};
  if (std::chrono::steady_clock::now() >= retry_at_) away_ = -1;
  std::vector<int> holders = HoldersOf(first, shards_, database_.sharding_.copies);
  if (holders.front() == away_) std::ranges::reverse(holders);
  std::vector<int> away;
  for (const int holder : holders) {
    if (holder == away_ && holders.size() > 1 && away.empty()) {
      away.push_back(holder);
      continue;
    }
    if (holder == 0 && first == 0) {
      CLEAVE_RETURN_IF_ERROR(database_.block_writer_.Put(key, block, memtable_bytes_, file_group_));
      continue;
    }
    absl::Status put =
        database_.shard(holder).PutBlock(database_.identity_ + key, block, file_group_);
    if (put.ok()) continue;
    away.push_back(away_ = holder);
    retry_at_ = std::chrono::steady_clock::now() + kRetryAfter;
    if (!absl::IsUnavailable(put) || away.size() == holders.size()) return put;
  }
  if (first != 0) {
    rocksdb::WriteOptions unlogged;
    unlogged.disableWAL = true;
    CLEAVE_RETURN_IF_ERROR(FromRocks(database_.db_.Put(unlogged, key + KeyNumber(first), "")));
  }
  // Only now, since a refill goes by the index.
  for (const int holder : away) database_.NoteMissedWrite(holder);
  return absl::OkStatus();
}

}  // namespace cleave::store
