#include "server/job_store.h"

#include <rocksdb/db.h>
#include <rocksdb/write_batch.h>

#include <string_view>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

constexpr char kFormatKey[] = "format";
constexpr char kFormat[] = "2";
constexpr char kJobPrefix[] = "job/";

std::string JobKey(uint64_t number) {
  return absl::StrCat(kJobPrefix, absl::Dec(number, absl::kZeroPad20));
}

std::string ModelKey(uint64_t number) {
  return absl::StrCat("model/", absl::Dec(number, absl::kZeroPad20));
}

std::string EncodersKey(uint64_t number) {
  return absl::StrCat("encoders/", absl::Dec(number, absl::kZeroPad20));
}

absl::Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsNoSpace()) return absl::ResourceExhaustedError("the coordinator's disk is full");
  return absl::InternalError("the job database failed: " + status.ToString());
}

rocksdb::WriteOptions Synced() {
  rocksdb::WriteOptions options;
  options.sync = true;
  return options;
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
  // Format 2 only adds encoders. The new number keeps an older coordinator from passing them over.
  if (format == "1") return FromRocks(db.Put(Synced(), kFormatKey, kFormat));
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

absl::Status JobStore::Put(uint64_t number, const v1::Job& job, const JobInputs& inputs) {
  rocksdb::WriteBatch batch;
  CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Put(JobKey(number), job.SerializeAsString())));
  if (!inputs.model.empty())
    CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Put(ModelKey(number), inputs.model)));
  if (inputs.encoders) {
    CLEAVE_RETURN_IF_ERROR(
        FromRocks(batch.Put(EncodersKey(number), inputs.encoders->SerializeAsString())));
  }
  return FromRocks(db_->Write(Synced(), &batch));
}

absl::StatusOr<JobInputs> JobStore::Inputs(uint64_t number) const {
  JobInputs inputs;
  rocksdb::Status status = db_->Get({}, ModelKey(number), &inputs.model);
  if (!status.IsNotFound()) CLEAVE_RETURN_IF_ERROR(FromRocks(status));
  std::string encoders;
  status = db_->Get({}, EncodersKey(number), &encoders);
  if (status.IsNotFound()) return inputs;
  CLEAVE_RETURN_IF_ERROR(FromRocks(status));
  if (inputs.encoders.emplace().ParseFromString(encoders)) return inputs;
  return absl::DataLossError(
      absl::StrCat("the job database cannot read the encoders of its job number ", number));
}

absl::Status JobStore::Erase(uint64_t number) {
  rocksdb::WriteBatch batch;
  CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Delete(JobKey(number))));
  CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Delete(ModelKey(number))));
  CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Delete(EncodersKey(number))));
  return FromRocks(db_->Write(Synced(), &batch));
}

absl::StatusOr<std::map<uint64_t, v1::Job>> JobStore::Load() const {
  std::map<uint64_t, v1::Job> jobs;
  const std::string_view prefix = kJobPrefix;
  const auto cursor = absl::WrapUnique(db_->NewIterator({}));
  for (cursor->Seek(prefix); cursor->Valid() && cursor->key().starts_with(prefix); cursor->Next()) {
    const std::string_view digits = cursor->key().ToStringView().substr(prefix.size());
    uint64_t number = 0;
    if (!absl::SimpleAtoi(digits, &number) ||
        !jobs[number].ParseFromString(cursor->value().ToStringView())) {
      return absl::DataLossError(
          absl::StrCat("the job database cannot read its job number ", digits));
    }
  }
  CLEAVE_RETURN_IF_ERROR(FromRocks(cursor->status()));
  return jobs;
}

}  // namespace cleave
