#include "server/job_store.h"

#include <rocksdb/db.h>
#include <rocksdb/write_batch.h>

#include <string_view>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr char kFormatKey[] = "format";
constexpr char kFormat[] = "2";
constexpr char kJobPrefix[] = "job/";
// RocksDB stops all writes once one finds the disk full, even those that would free space.
constexpr uint64_t kReservedBytes = 4 << 20;
constexpr size_t kLargeValueBytes = 64 << 10;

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

absl::Status CheckRoom(rocksdb::DB& db, const JobInputs& inputs) {
  uint64_t unflushed = 0;
  db.GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &unflushed);
  // Until they have been flushed, the inputs are in the write-ahead log too.
  const uint64_t bytes =
      2 * (inputs.model.size() + (inputs.encoders ? inputs.encoders->ByteSizeLong() : 0));
  std::error_code unknown;
  if (std::filesystem::space(db.GetName(), unknown).available >=
      kReservedBytes + unflushed + bytes) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      "the coordinator's disk is full; make room with 'cleave delete --job', or give it a larger "
      "disk");
}

absl::Status CheckFormat(DurableDb& durable) {
  rocksdb::DB& db = durable.db();
  const auto cursor = absl::WrapUnique(db.NewIterator({}));
  cursor->SeekToFirst();
  CLEAVE_RETURN_IF_ERROR(FromRocks(cursor->status()));
  if (!cursor->Valid()) return FromRocks(durable.Put(kFormatKey, kFormat));

  std::string format;
  const rocksdb::Status status = db.Get({}, kFormatKey, &format);
  if (status.IsNotFound()) return absl::FailedPreconditionError("it is not a job database");
  CLEAVE_RETURN_IF_ERROR(FromRocks(status));
  if (format == kFormat) return absl::OkStatus();
  // Format 2 only adds encoders to version 0.2.0's. The new number keeps an older coordinator from
  // passing them over.
  if (format == "1") return FromRocks(durable.Put(kFormatKey, kFormat));
  return absl::FailedPreconditionError(absl::StrCat("it has format '", absl::CHexEscape(format),
                                                    "', and this version reads format ", kFormat));
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobStore>> JobStore::Open(const std::filesystem::path& folder) {
  const std::string context = "cannot open " + folder.string();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::FailedPreconditionError(context + ": " + error.message());

  rocksdb::Options options;
  options.keep_log_file_num = 2;
  options.max_log_file_size = size_t{1} << 20;
  options.max_manifest_file_size = size_t{1} << 20;
  options.write_buffer_size = size_t{1} << 20;
  options.allow_fallocate = false;
  // A model gets a file of its own, which can be deleted without room to rewrite any other.
  options.enable_blob_files = true;
  options.min_blob_size = kLargeValueBytes;
  options.max_open_files = 32;
  absl::StatusOr<std::unique_ptr<DurableDb>> db = DurableDb::Open(folder, options);
  if (absl::IsAlreadyExists(db.status())) {
    return absl::FailedPreconditionError(
        folder.string() +
        " is in use by another coordinator; stop that one, or choose another with --data");
  }
  CLEAVE_RETURN_IF_ERROR(Annotate(db.status(), context));
  CLEAVE_RETURN_IF_ERROR(Annotate(CheckFormat(**db), context));
  return absl::WrapUnique(new JobStore(*std::move(db)));
}

absl::Status JobStore::Put(uint64_t number, const v1::Job& job, const JobInputs& inputs) {
  if (!inputs.model.empty() || inputs.encoders)
    CLEAVE_RETURN_IF_ERROR(CheckRoom(db_->db(), inputs));
  rocksdb::WriteBatch batch;
  CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Put(JobKey(number), job.SerializeAsString())));
  if (!inputs.model.empty())
    CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Put(ModelKey(number), inputs.model)));
  if (inputs.encoders) {
    CLEAVE_RETURN_IF_ERROR(
        FromRocks(batch.Put(EncodersKey(number), inputs.encoders->SerializeAsString())));
  }
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Commit(batch)));
  if (batch.GetDataSize() >= kLargeValueBytes) {
    rocksdb::FlushOptions in_background;
    in_background.wait = false;
    db_->db().Flush(in_background).PermitUncheckedError();
  }
  return absl::OkStatus();
}

absl::StatusOr<JobInputs> JobStore::Inputs(uint64_t number) const {
  JobInputs inputs;
  rocksdb::Status status = db_->db().Get({}, ModelKey(number), &inputs.model);
  if (!status.IsNotFound()) CLEAVE_RETURN_IF_ERROR(FromRocks(status));
  std::string encoders;
  status = db_->db().Get({}, EncodersKey(number), &encoders);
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
  return FromRocks(db_->Commit(batch));
}

absl::Status JobStore::Reclaim(uint64_t number) {
  const std::string first = EncodersKey(number);
  const std::string last = ModelKey(number);
  const rocksdb::Slice begin(first);
  const rocksdb::Slice end(last);
  return FromRocks(db_->db().CompactRange({}, &begin, &end));
}

absl::StatusOr<std::map<uint64_t, v1::Job>> JobStore::Load() const {
  std::map<uint64_t, v1::Job> jobs;
  const std::string_view prefix = kJobPrefix;
  const auto cursor = absl::WrapUnique(db_->db().NewIterator({}));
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
