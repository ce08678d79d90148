#pragma once

// A RocksDB database that notices when it has lost a write that it acknowledged.
//
// RocksDB cannot tell a log that a crash cut short from one that was damaged later: it opens both,
// and then deletes the files that it no longer knows. So every durable write adds one to a counter
// in the database, and a file beside it repeats the total once the write is on disk. A database
// whose counter is below that file's has lost something.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace rocksdb {
class DB;
class Status;
class WriteBatch;
struct Options;
}  // namespace rocksdb

namespace cleave {

// A database's files at one moment, as hard links in a folder that this object's destructor
// removes.
class BackupFiles {
 public:
  using PieceSink = absl::FunctionRef<absl::Status(std::string_view file, std::string_view bytes)>;

  explicit BackupFiles(std::filesystem::path folder) : folder_(std::move(folder)) {}
  BackupFiles(const BackupFiles&) = delete;
  BackupFiles& operator=(const BackupFiles&) = delete;
  ~BackupFiles();

  // Gives the sink each file under the name "FOLDER/NAME", in consecutive chunks. An empty file is
  // one empty chunk. Stops at the sink's first error.
  absl::Status Send(std::string_view folder, PieceSink sink) const;

 private:
  std::filesystem::path folder_;
};

// Thread-safe.
class DurableDb {
 public:
  // Creates the database if the folder has none. ALREADY_EXISTS if it is open elsewhere. DATA_LOSS
  // names a damaged file, and then nothing in the folder has been changed.
  static absl::StatusOr<std::unique_ptr<DurableDb>> Open(const std::filesystem::path& folder,
                                                         rocksdb::Options options);
  ~DurableDb();

  // For reads, and for writes that may be lost.
  rocksdb::DB& db() const { return *db_; }
  // The batch is on disk when this returns. The counter's update is added to `batch`.
  rocksdb::Status Commit(rocksdb::WriteBatch& batch);
  // Commits a single entry.
  rocksdb::Status Put(std::string_view key, std::string_view value);
  // Makes earlier writes that bypassed the write-ahead log as durable as a commit.
  rocksdb::Status Flush();

  absl::StatusOr<std::unique_ptr<BackupFiles>> Backup();

 private:
  DurableDb(std::unique_ptr<rocksdb::DB> db, uint64_t count);

  // Adds to the count in the file. Returns whether that created the file.
  bool Acknowledge(uint64_t writes);

  std::unique_ptr<rocksdb::DB> db_;
  std::mutex mutex_;
  uint64_t count_;
  int count_file_ = -1;
  int backups_ = 0;
};

}  // namespace cleave
