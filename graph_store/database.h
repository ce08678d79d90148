#pragma once

// RocksDB as a store of immutable objects. An object is a set of byte arrays, kept in blocks. It
// starts as a Draft, and is reachable once a record that lists it has been published.

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "common/rpc/bytes.h"
#include "common/rpc/status.h"
#include "graph_store/packed_values.h"
#include "graph_store/schema.h"
#include "graph_store/scratch/spool.h"
#include "graph_store/shards.h"
#include "graph_store/stream.h"

namespace rocksdb {
class DB;
class Snapshot;
class WriteBatch;
}  // namespace rocksdb

namespace cleave::store {

class Database;

struct Record {
  std::string key;
  std::vector<int64_t> objects;
  std::string payload;
};

// Reads one array, holding one block at a time, so ascending reads load each block at most once.
// An array that was never written is empty.
class ArrayReader {
 public:
  ArrayReader(ArrayReader&&) noexcept;
  ~ArrayReader();

  // Appends `size` bytes from `offset` to `out`. DATA_LOSS if the array is shorter.
  absl::Status Read(int64_t offset, int64_t size, std::string& out);
  // From `offset` to the end of its block; empty past the array's end. Valid until the next call.
  absl::StatusOr<std::string_view> RestOfBlock(int64_t offset);
  absl::Status ForEachBlock(Sink<std::string_view> sink);

  // Value number `index`. DATA_LOSS if the array is shorter.
  template <typename T>
  absl::StatusOr<T> At(int64_t index) {
    std::string bytes;
    CLEAVE_RETURN_IF_ERROR(Read(index * sizeof(T), sizeof(T), bytes));
    return ValueAt<T>(bytes, 0);
  }

  template <typename T>
  absl::StatusOr<std::vector<T>> ReadAll() {
    std::vector<T> values;
    CLEAVE_RETURN_IF_ERROR(
        ForEachBlock([&](std::string_view block) { return AppendBytes(block, values); }));
    return values;
  }

 private:
  friend class Snapshot;
  struct Cursor;
  explicit ArrayReader(std::unique_ptr<Cursor> cursor);

  std::unique_ptr<Cursor> cursor_;
};

// The database at one moment: what is removed later stays readable here, unless it lay on another
// shard.
class Snapshot {
 public:
  explicit Snapshot(const Database& database);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  // NOT_FOUND if there is no such record.
  absl::StatusOr<Record> Get(const std::string& key) const;
  // The records whose keys start with `prefix`, in key order.
  absl::StatusOr<std::vector<Record>> Scan(std::string_view prefix) const;
  // Whether an array has any bytes. It reads none.
  absl::StatusOr<bool> Has(int64_t object, ArrayId id) const;
  // The reader must not outlive this snapshot.
  ArrayReader Open(int64_t object, ArrayId id) const;

 private:
  const Database& database_;
  rocksdb::DB& db_;
  const rocksdb::Snapshot* snapshot_;
};

// An object being written. Unless it is published, its blocks are removed when it is destroyed or,
// after a crash, when the database is next opened.
class Draft {
 public:
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  int64_t object() const { return object_; }
  // Adds `bytes` to an array, in blocks of about kChunkBytes that hold whole values. Thread-safe.
  absl::Status Append(ArrayId id, std::string_view bytes, size_t value_bytes = 1);

 private:
  friend class Database;
  Draft(Database& database, int64_t object, int shards, int64_t memtable_bytes)
      : database_(database), object_(object), shards_(shards), memtable_bytes_(memtable_bytes) {}

  Database& database_;
  int64_t object_;
  int shards_;
  int64_t memtable_bytes_;
  std::mutex mutex_;  // Held to append.
  int64_t blocks_ = 0;
  std::map<std::string, int64_t> array_sizes_;
  bool published_ = false;
};

// Thread-safe. It must outlive its drafts and snapshots.
class Database {
 public:
  enum class IfPresent { kKeep, kReplace };
  enum class Placement { kThisShard, kEveryShard };

  // Creates the folder if need be. FAILED_PRECONDITION if it is in use, has another format, is
  // another shard's, or has blocks on more shards than there are now.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& folder,
                                                        const Sharding& sharding = {});
  ~Database();

  absl::StatusOr<std::unique_ptr<Draft>> NewDraft(Placement placement = Placement::kThisShard,
                                                  int64_t memtable_bytes = kLeanMemtableBytes);
  // Makes the drafts durable, and then visible by one synced write. If `key` has a record, kKeep
  // gives ALREADY_EXISTS and kReplace frees that record's objects.
  absl::Status Publish(const std::string& key, std::string_view payload,
                       const std::vector<Draft*>& drafts, IfPresent if_present);
  // Removes records and frees their objects, all or none. NOT_FOUND if one is missing.
  absl::Status Remove(const std::vector<std::string>& keys);
  // Tells the other shards of the objects that have been freed. What fails is left for next time.
  absl::Status FreeOnOtherShards();

  // Held to delete a dataset, and to publish a version that builds on another.
  std::mutex& versions_mutex() { return versions_mutex_; }
  HeldBlocks& held_blocks() { return held_blocks_; }
  // The store's own folder. It must not outlive the database.
  ScratchDisk scratch_disk() const;
  // Bytes, by kind.
  std::map<std::string, uint64_t> Sizes() const;

 private:
  friend class Draft;
  friend class Snapshot;
  friend class ArrayReader;
  Database(std::unique_ptr<rocksdb::DB> db, const Sharding& sharding);

  absl::Status CheckFormat();
  absl::Status CheckSharding();
  absl::Status Recover();
  // The value of `key`, which is set to `initial` if it has none.
  absl::StatusOr<std::string> Remember(std::string_view key, const std::string& initial);
  void DeleteBlocks(const std::vector<int64_t>& objects, rocksdb::WriteBatch& batch);
  absl::Status Abandon(int64_t object);
  void ReclaimSpace(const std::vector<int64_t>& objects);

  std::unique_ptr<rocksdb::DB> db_;
  const Sharding sharding_;
  BlockWriter block_writer_;
  HeldBlocks held_blocks_;
  // Starts its keys on other shards, so that a store on the wrong folder cannot touch them.
  std::string identity_;
  std::mutex mutex_;  // Held to change a record or `last_object_`.
  std::mutex versions_mutex_;
  int64_t last_object_ = 0;
};

}  // namespace cleave::store
