#pragma once

// The coordinator's RocksDB, format 2:
//
//   format          "2"
//   job/NUMBER      a v1::Job; NUMBER counts submissions, in 20 decimal digits
//   model/NUMBER    the tail of the model that it was submitted with, if any (see JobModel)
//   blocks/NUMBER   that model's ModelBlocks, if it has any
//   block/ID/INDEX  one of them
//   encoders/NUMBER its v1::Encoders

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"
#include "common/storage/durable_db.h"
#include "server/job_model.h"

namespace cleave {

// What a job runs with that is too large for its record, which every watcher is sent.
struct JobInputs {
  JobModel model = {};
  std::optional<v1::Encoders> encoders = {};
};

// The jobs on disk. Thread-safe. A write is on disk when it returns.
class JobStore {
 public:
  // Creates the database if need be. FAILED_PRECONDITION refuses one of another format, and
  // DATA_LOSS one that is damaged.
  static absl::StatusOr<std::unique_ptr<JobStore>> Open(const std::filesystem::path& folder);

  // Adds or replaces the job of this number, and those of its inputs that are given. With inputs,
  // RESOURCE_EXHAUSTED unless that leaves room on the disk to delete jobs and to restart.
  absl::Status Put(uint64_t number, const v1::Job& job, const JobInputs& inputs = {});
  absl::StatusOr<JobInputs> Inputs(uint64_t number) const;
  absl::Status Erase(uint64_t number);
  // Gives the disk back what an erased job took.
  absl::Status Reclaim(uint64_t number);
  // Every job, by number.
  absl::StatusOr<std::map<uint64_t, v1::Job>> Load() const;

  // For JobModel. Blocks that no job lists are dropped when the database is next opened.
  absl::Status PutBlock(uint64_t id, int64_t index, std::string_view bytes);
  absl::Status GetBlock(uint64_t id, int64_t index, std::string& bytes) const;
  absl::Status DropBlocks(uint64_t id);

  absl::StatusOr<std::unique_ptr<BackupFiles>> Backup() { return db_->Backup(); }

 private:
  explicit JobStore(std::unique_ptr<DurableDb> db) : db_(std::move(db)) {}

  // Their count is 0 if the job's model has none.
  absl::StatusOr<ModelBlocks> BlocksOf(uint64_t number) const;
  absl::Status DropUnlistedBlocks();

  std::unique_ptr<DurableDb> db_;
};

}  // namespace cleave
