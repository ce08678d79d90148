#include "server/job_store.h"

#include <rocksdb/db.h>
#include <rocksdb/write_batch.h>

#include <string_view>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/escaping.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

constexpr char kFormatKey[] = "format";
constexpr char kFormat[] = "1";
constexpr char kJobPrefix[] = "job/";
constexpr char kLeftoversPrefix[] = "leftovers/";

absl::Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  return absl::InternalError("the job database failed: " + status.ToString());
}

rocksdb::WriteOptions Synced() {
  rocksdb::WriteOptions options;
  options.sync = true;
  return options;
}

// The records whose keys start with `prefix`, in order, without it.
using Records = std::vector<std::pair<std::string, std::string>>;
absl::StatusOr<Records> Scan(rocksdb::DB& db, std::string_view prefix) {
  Records records;
  const auto cursor = absl::WrapUnique(db.NewIterator({}));
  for (cursor->Seek(prefix); cursor->Valid() && cursor->key().starts_with(prefix); cursor->Next()) {
    records.emplace_back(cursor->key().ToStringView().substr(prefix.size()),
                         cursor->value().ToStringView());
  }
  CLEAVE_RETURN_IF_ERROR(FromRocks(cursor->status()));
  return records;
}

absl::Status CheckFormat(rocksdb::DB& db) {
  const auto cursor = absl::WrapUnique(db.NewIterator({}));
  cursor->SeekToFirst();
  CLEAVE_RETURN_IF_ERROR(FromRocks(cursor->status()));
  if (!cursor->Valid()) return FromRocks(db.Put(Synced(), kFormatKey, kFormat));

  std::string format;
  const rocksdb::Status status = db.Get({}, kFormatKey, &format);
  if (status.IsNotFound()) return absl::FailedPreconditionError("it is not a job database");
  CLEAVE_RETURN_IF_ERROR(FromRocks(status));
  if (format == kFormat) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("it has format '", absl::CHexEscape(format),
                                                    "', and this version reads format ", kFormat));
}

}  // namespace

JobStore::JobStore(std::unique_ptr<rocksdb::DB> db) : db_(std::move(db)) {}
JobStore::~JobStore() = default;

absl::StatusOr<std::unique_ptr<JobStore>> JobStore::Open(const std::filesystem::path& folder) {
  const std::string context = "cannot open " + folder.string();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::FailedPreconditionError(context + ": " + error.message());

  rocksdb::Options options;
  options.create_if_missing = true;
  options.keep_log_file_num = 2;
  // The default would reserve 70 MB of disk for the log of a few small records.
  options.write_buffer_size = size_t{1} << 20;
  std::unique_ptr<rocksdb::DB> db;
  CLEAVE_RETURN_IF_ERROR(Annotate(FromRocks(rocksdb::DB::Open(options, folder, &db)), context));
  CLEAVE_RETURN_IF_ERROR(Annotate(CheckFormat(*db), context));
  return absl::WrapUnique(new JobStore(std::move(db)));
}

absl::Status JobStore::Put(uint64_t number, const v1::Job& job) {
  rocksdb::WriteBatch batch;
  batch.Put(absl::StrCat(kJobPrefix, absl::Dec(number, absl::kZeroPad20)), job.SerializeAsString());
  if (job.state() == v1::JOB_STATE_RUNNING) batch.Put(kLeftoversPrefix + job.id(), "");
  if (job.state() == v1::JOB_STATE_SUCCEEDED) batch.Delete(kLeftoversPrefix + job.id());
  return FromRocks(db_->Write(Synced(), &batch));
}

absl::StatusOr<std::vector<v1::Job>> JobStore::Load() const {
  CLEAVE_ASSIGN_OR_RETURN(const Records records, Scan(*db_, kJobPrefix));
  std::vector<v1::Job> jobs;
  for (const auto& [number, bytes] : records) {
    if (!jobs.emplace_back().ParseFromString(bytes)) {
      return absl::DataLossError("the job database cannot read its job number " + number);
    }
  }
  return jobs;
}

absl::StatusOr<std::vector<std::string>> JobStore::LoadLeftovers() const {
  CLEAVE_ASSIGN_OR_RETURN(const Records records, Scan(*db_, kLeftoversPrefix));
  std::vector<std::string> ids;
  ids.reserve(records.size());
  for (const auto& record : records) ids.push_back(record.first);
  return ids;
}

absl::Status JobStore::ForgetLeftovers(const std::string& job_id) {
  return FromRocks(db_->Delete(Synced(), kLeftoversPrefix + job_id));
}

}  // namespace cleave
