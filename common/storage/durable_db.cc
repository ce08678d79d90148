#include "common/storage/durable_db.h"

#include <fcntl.h>
#include <rocksdb/convenience.h>
#include <rocksdb/db.h>
#include <rocksdb/file_checksum.h>
#include <rocksdb/merge_operator.h>
#include <rocksdb/utilities/checkpoint.h>
#include <rocksdb/write_batch.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "common/rpc/bytes.h"
#include "common/storage/crc32c.h"
#include "common/storage/damage.h"

// RocksDB checksums every block twice as it writes it, and once as it reads it. A portable build
// does so in software, which takes a third of the store's time, and has no option to do otherwise.
// The dynamic linker prefers a program's definition of a function to a shared library's, so this
// one takes the place of RocksDB's own. The checksums are the same.
namespace rocksdb::crc32c {
// NOLINTNEXTLINE(misc-use-internal-linkage)
uint32_t Extend(uint32_t crc, const char* data, size_t size) {
  return cleave::ExtendCrc32c(crc, {data, size});
}
}  // namespace rocksdb::crc32c

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBackupsFolder = "backups-in-progress";
constexpr std::array<uint64_t, 1> kOne = {1};

absl::Status Failure(const rocksdb::Status& status) {
  return {status.IsNoSpace() ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          status.ToString()};
}

absl::StatusOr<Inspection> InspectUnderLock(const fs::path& folder,
                                            const rocksdb::Options& options) {
  rocksdb::FileLock* lock = nullptr;
  const rocksdb::Status locked = options.env->LockFile(folder / "LOCK", &lock);
  // RocksDB has no code of its own for a lock that is held.
  if (locked.ToString().find("While lock file") != std::string::npos ||
      locked.ToString().find("lock hold by current process") != std::string::npos) {
    return absl::AlreadyExistsError("it is in use");
  }
  if (!locked.ok()) return Failure(locked);
  const absl::Cleanup unlock = [&] { options.env->UnlockFile(lock).PermitUncheckedError(); };
  return Inspect(folder, options);
}

}  // namespace

BackupFiles::~BackupFiles() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

absl::Status BackupFiles::Send(std::string_view folder, PieceSink sink) const {
  std::string piece(kChunkBytes, '\0');
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    const std::string name = absl::StrCat(folder, "/", entry.path().filename().string());
    std::ifstream file(entry.path(), std::ios::binary);
    while (!file.eof()) {
      file.read(piece.data(), std::ssize(piece));
      if (file.fail() && !file.eof()) return absl::DataLossError("cannot read " + name);
      CLEAVE_RETURN_IF_ERROR(sink(name, std::string_view(piece).substr(0, file.gcount())));
    }
  }
  return error ? absl::InternalError(error.message()) : absl::OkStatus();
}

DurableDb::DurableDb(std::unique_ptr<rocksdb::DB> db, uint64_t count)
    : db_(std::move(db)), count_(count) {}

DurableDb::~DurableDb() {
  if (count_file_ >= 0) close(count_file_);
}

absl::StatusOr<std::unique_ptr<DurableDb>> DurableDb::Open(const fs::path& folder,
                                                           rocksdb::Options options) {
  options.file_checksum_gen_factory = rocksdb::GetFileChecksumGenCrc32cFactory();
  rocksdb::Status status =
      rocksdb::MergeOperator::CreateFromString({}, "uint64add", &options.merge_operator);
  if (!status.ok()) return Failure(status);
  CLEAVE_ASSIGN_OR_RETURN(const Inspection found, InspectUnderLock(folder, options));

  std::error_code ignored;
  fs::remove_all(folder / kBackupsFolder, ignored);
  options.create_if_missing = true;
  std::unique_ptr<rocksdb::DB> db;
  status = rocksdb::DB::Open(options, folder, &db);
  if (!status.ok()) return Failure(status);
  std::unique_ptr<DurableDb> opened(new DurableDb(std::move(db), found.count));
  // A database with no count yet may be another program's, so it gets one at its first commit.
  if (found.has_count_file || found.count > 0) opened->Acknowledge(0);
  return opened;
}

rocksdb::Status DurableDb::Commit(rocksdb::WriteBatch& batch) {
  rocksdb::WriteOptions synced;
  synced.sync = true;
  rocksdb::Status status = batch.Merge(kCountKey, AsBytes(kOne));
  if (status.ok()) status = db_->Write(synced, &batch);
  // The write that creates the count file is flushed. That puts the count in a newer table than any
  // written before counting began, so it vouches for those too.
  return status.ok() && Acknowledge(1) ? Flush() : status;
}

rocksdb::Status DurableDb::Put(std::string_view key, std::string_view value) {
  rocksdb::WriteBatch batch;
  const rocksdb::Status added = batch.Put(key, value);
  return added.ok() ? Commit(batch) : added;
}

rocksdb::Status DurableDb::Flush() {
  rocksdb::WriteOptions unlogged;
  unlogged.disableWAL = true;
  rocksdb::Status status = db_->Merge(unlogged, kCountKey, AsBytes(kOne));
  if (status.ok()) status = db_->Flush({});
  if (status.ok()) Acknowledge(1);
  return status;
}

bool DurableDb::Acknowledge(uint64_t writes) {
  const std::scoped_lock lock(mutex_);
  count_ += writes;
  const bool opens = count_file_ < 0;
  const fs::path path = fs::path(db_->GetName()) / kCountFile;
  if (opens) count_file_ = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
  // Only the first write is synced. After a power cut the file may lag, which raises no alarm.
  const std::array both = {count_, ~count_};
  const bool written = pwrite(count_file_, both.data(), sizeof(both), 0) == sizeof(both) &&
                       (!opens || fdatasync(count_file_) == 0);
  PLOG_IF(WARNING, !written) << "cannot write " << path.string();
  return opens && written && writes > 0;
}

absl::StatusOr<std::unique_ptr<BackupFiles>> DurableDb::Backup() {
  fs::path folder = fs::path(db_->GetName()) / kBackupsFolder;
  std::error_code reported_below;
  fs::create_directory(folder, reported_below);
  {
    const std::scoped_lock lock(mutex_);
    folder /= std::to_string(++backups_);
  }
  rocksdb::Checkpoint* created = nullptr;
  rocksdb::Status status = rocksdb::Checkpoint::Create(db_.get(), &created);
  const std::unique_ptr<rocksdb::Checkpoint> checkpoint(created);
  if (status.ok()) status = checkpoint->CreateCheckpoint(folder);
  if (!status.ok()) return Failure(status);
  return std::make_unique<BackupFiles>(folder);
}

}  // namespace cleave
