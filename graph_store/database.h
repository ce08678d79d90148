#pragma once

// The store's storage engine: immutable objects on top of RocksDB. Its terms:
//   object: a numbered set of byte arrays, such as all the arrays of one import. schema.h names
//     them.
//   block: a slice of an array, of up to about a megabyte, which is one value in RocksDB.
//   record: a small named entry that lists objects, such as a dataset version. An object lives for
//     as long as a record lists it.
//   draft: an object that is still being written, and that no reader can find yet.
//
// A writer fills a Draft and publishes it under a record, in one atomic write. A reader takes a
// Snapshot, gets a record, and opens the arrays of its objects.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "common/rpc/bytes.h"
#include "common/status.h"
#include "graph_store/packed_values.h"
#include "graph_store/schema.h"
#include "graph_store/scratch/spool.h"
#include "graph_store/shards.h"
#include "graph_store/stream.h"

namespace cleave::v1 {
class ObjectIndex;
class ReadView;
}  // namespace cleave::v1

namespace cleave::store {

class Database;
class IdPages;
class Previews;
struct RemoteView;

struct Record {
  std::string key;
  std::vector<int64_t> objects;
  // Small metadata, such as a serialised v1::Dataset. The database does not interpret it.
  std::string payload;
};

// Reads one array. It caches one block, so reads at ascending offsets load each block only once. An
// array that was never written is empty. It must not outlive its snapshot, and is for one thread at
// a time.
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

// Keeps objects alive for one reader. The objects of the records that it has read, and those that
// it has opened, stay readable until it is destroyed, even if they are removed meanwhile. Unlike
// RocksDB's snapshots it does not freeze the records: use AtOneMoment to read several consistently.
// For one thread at a time.
class Snapshot {
 public:
  // With a view, which must outlive it, it works on any shard. It then has only the view's records,
  // cannot Scan, and relies on shard 0's snapshot to keep the objects alive.
  explicit Snapshot(const Database& database, const RemoteView* view = nullptr)
      : database_(database), view_(view) {}
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  // No record changes while `read` runs, so it should be brief. Calls may be nested.
  absl::Status AtOneMoment(absl::FunctionRef<absl::Status()> read) const;

  // NOT_FOUND if there is no such record.
  absl::StatusOr<Record> Get(const std::string& key) const;
  // The records whose keys start with `prefix`, in key order; or only their keys.
  absl::StatusOr<std::vector<Record>> Scan(std::string_view prefix) const;
  absl::StatusOr<std::vector<std::string>> Keys(std::string_view prefix) const;

  // Keeps an object alive that no record lists, such as a draft's.
  void Hold(int64_t object) const;
  // Whether an array has any bytes. It reads none.
  absl::StatusOr<bool> Has(int64_t object, ArrayId id) const;
  // The total size of the arrays of a record's objects, on all shards.
  absl::StatusOr<int64_t> Bytes(const Record& record) const;
  // The reader must not outlive this snapshot.
  ArrayReader Open(int64_t object, ArrayId id) const;
  const Database& database() const { return database_; }

  // These make a view of the records that Get has given, and of the objects that are held. Call the
  // first within the same AtOneMoment as Get.
  absl::Status CopyRecordsTo(v1::ReadView& view) const;
  absl::Status CopyIndexTo(v1::ReadView& view) const;

 private:
  // Needs the database's `readers_mutex_`.
  void HoldLocked(const std::vector<int64_t>& objects) const;

  const Database& database_;
  const RemoteView* const view_;
  mutable std::set<int64_t> held_;
  mutable std::set<std::string> keys_read_;
  mutable bool at_one_moment_ = false;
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
  // Drafts that are written at once, and will be freed together, should name the same group before
  // their first Append. Otherwise the database starts a new file each time that they take turns.
  void JoinFileGroup(std::string group) { file_group_ = std::move(group); }

 private:
  friend class Database;
  Draft(Database& database, int64_t object, int shards, int64_t memtable_bytes)
      : database_(database), object_(object), shards_(shards), memtable_bytes_(memtable_bytes) {}

  // Stores a block, whose first copy is for shard `first`. Of two holders, one may be away.
  absl::Status Put(const std::string& key, std::string_view block, int first);

  Database& database_;
  int64_t object_;
  int shards_;
  int64_t memtable_bytes_;
  std::string file_group_;
  std::mutex mutex_;  // Held to append.
  std::map<std::string, int64_t> array_sizes_;
  // A shard that has missed one of its blocks, and when to look for it again.
  int away_ = -1;
  std::chrono::steady_clock::time_point retry_at_;
  bool published_ = false;
};

// One store's folder. Thread-safe. It must outlive its drafts and snapshots.
class Database {
 public:
  enum class IfPresent { kKeep, kReplace };
  // Whether a draft's blocks stay on this daemon's disk or are spread over all shards.
  enum class Placement { kThisShard, kEveryShard };

  // Changes to records that are made together.
  struct Edit {
    std::vector<Record> put = {};          // Each replaces any record with its key.
    std::vector<std::string> remove = {};  // NOT_FOUND if one is missing.
    std::vector<Draft*> drafts = {};       // Those whose objects are in `put`.
  };

  // Creates the folder if need be. FAILED_PRECONDITION if it is in use, has another format, is
  // another shard's, or has blocks on more shards than there are now. DATA_LOSS if it is damaged.
  // With two copies, an empty folder of shard 0 gets the catalog that shard 1 has, and is
  // UNAVAILABLE while that shard is.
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
  absl::Status Remove(const std::vector<std::string>& keys) { return Apply({.remove = keys}); }
  // All or nothing. Frees the objects of the records that go, but for those in `edit.put`.
  absl::Status Apply(const Edit& edit, IfPresent if_present = IfPresent::kReplace);
  // Tells the other shards of the objects that have been freed. What fails is left for next time.
  absl::Status FreeOnOtherShards();

  // A copy of the files as they are now. No record changes until `meanwhile` has returned, which
  // lets the other shards make copies that agree with this one.
  absl::StatusOr<std::unique_ptr<BackupFiles>> Backup(absl::FunctionRef<absl::Status()> meanwhile);

  // For a store of two copies. Replaces shard 1's copy of the catalog.
  absl::Status CopyCatalog() const;
  // A bit for each shard that has missed a write since the last call.
  uint64_t TakeShardsThatMissedWrites() { return missed_writes_.exchange(0); }
  // The drafts, and the objects that records list.
  absl::StatusOr<std::set<int64_t>> LiveObjects() const;
  // Where an object's blocks lie, and over how many shards its stripes go.
  absl::Status ReadIndex(int64_t object, v1::ObjectIndex& index) const;
  absl::StatusOr<int> SpreadOf(int64_t object) const;

  // Callers hold this to add, change or delete a dataset's versions or their layouts.
  std::mutex& versions_mutex() { return versions_mutex_; }
  // Callers hold this throughout a dataset's compaction. Lock it before versions_mutex().
  std::mutex& compaction_mutex() { return compaction_mutex_; }
  const Sharding& sharding() const { return sharding_; }
  // This shard, or another.
  Shard& shard(int number) const;
  // The folder's. Shard 0's starts the keys of its blocks on every shard, so that a store on the
  // wrong folder cannot touch them.
  const std::string& identity() const { return identity_; }
  // These two are only in memory.
  IdPages& id_pages() const { return *id_pages_; }
  Previews& previews() const { return *previews_; }
  // Puts scratch files in the store's own folder. The result must not outlive the database.
  ScratchDisk scratch_disk() const;
  // Bytes, by kind.
  std::map<std::string, uint64_t> Sizes() const;

 private:
  friend class Draft;
  friend class Snapshot;
  friend class ArrayReader;
  Database(std::unique_ptr<DurableDb> db, const Sharding& sharding);

  absl::Status CheckFormat();
  absl::Status CheckSharding();
  absl::Status CheckCopies();
  absl::Status Recover();
  absl::Status RestoreCatalog();
  absl::Status BeginRun();
  // These two need `mutex_`.
  absl::Status CopyCatalogLocked() const;
  absl::Status CopyChange(const Edit& edit, const std::set<int64_t>& unlisted) const;
  void NoteMissedWrite(int number) { missed_writes_ |= uint64_t{1} << number; }
  // The value of `key`, which is set to `initial` if it has none.
  absl::StatusOr<std::string> Remember(std::string_view key, const std::string& initial);
  absl::StatusOr<Record> ReadRecord(const std::string& key) const;
  // For objects that no record lists: frees each now, or when its last reader ends.
  void Release(std::vector<int64_t> objects) const;
  // A failure leaves the blocks until the next start.
  void Free(const std::vector<int64_t>& objects) const;

  const std::unique_ptr<DurableDb> durable_;
  rocksdb::DB& db_;
  const Sharding sharding_;
  BlockWriter block_writer_;
  std::string identity_;
  mutable LocalShard own_shard_;
  const std::unique_ptr<IdPages> id_pages_;
  const std::unique_ptr<Previews> previews_;
  mutable std::shared_mutex mutex_;  // Exclusive to change a record or `last_object_`.
  std::mutex versions_mutex_;
  std::mutex compaction_mutex_;
  int64_t last_object_ = 0;
  int64_t revision_ = 0;  // Of the catalog, if it has a copy.
  std::atomic<uint64_t> missed_writes_ = 0;

  struct Readers {
    int count = 0;
    bool released = false;
  };
  // Held while a record is read, so that its objects cannot be freed before they are held.
  mutable std::mutex readers_mutex_;
  mutable std::map<int64_t, Readers> readers_;  // By object.
};

}  // namespace cleave::store
