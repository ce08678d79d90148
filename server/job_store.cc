#include "server/job_store.h"

#include <rocksdb/db.h>
#include <rocksdb/write_batch.h>

#include <cstring>
#include <set>
#include <span>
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
constexpr std::string_view kBlockListPrefix = "blocks/";
constexpr std::string_view kBlockPrefix = "block/";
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

std::string BlockListKey(uint64_t number) {
  return absl::StrCat(kBlockListPrefix, absl::Dec(number, absl::kZeroPad20));
}

// The keys of one model's blocks lie from `begin` up to `end`.
struct BlockKeys {
  explicit BlockKeys(uint64_t id)
      : begin(absl::StrCat(kBlockPrefix, absl::Dec(id, absl::kZeroPad20), "/")), end(begin + "~") {}
  std::string Of(int64_t index) const {
    return absl::StrCat(begin, absl::Dec(index, absl::kZeroPad20));
  }

  std::string begin;
  std::string end;
};

absl::StatusOr<ModelBlocks> ParseBlockList(std::string_view value) {
  ModelBlocks blocks;
  if (value.size() != sizeof(blocks)) {
    return absl::DataLossError("the job database cannot read the list of a model's blocks");
  }
  std::memcpy(&blocks, value.data(), sizeof(blocks));
  return blocks;
}

absl::Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsNoSpace()) return absl::ResourceExhaustedError("the coordinator's disk is full");
  return absl::InternalError("the job database failed: " + status.ToString());
}

absl::Status CheckRoom(rocksdb::DB& db, uint64_t input_bytes) {
  uint64_t unflushed = 0;
  db.GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &unflushed);
  // Until they have been flushed, the inputs are in the write-ahead log too.
  const uint64_t bytes = 2 * input_bytes;
  std::error_code unknown;
  if (std::filesystem::space(db.GetName(), unknown).available >=
      kReservedBytes + unflushed + bytes) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      "the coordinator's disk is full; make room with 'cleave delete --job', or give it a larger "
      "disk");
}

// Gives the disk back what deleted keys in this range took.
absl::Status CompactKeys(rocksdb::DB& db, rocksdb::Slice first, rocksdb::Slice last) {
  return FromRocks(db.CompactRange({}, &first, &last));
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
  auto store = absl::WrapUnique(new JobStore(*std::move(db)));
  CLEAVE_RETURN_IF_ERROR(Annotate(store->DropUnlistedBlocks(), context));
  return store;
}

absl::Status JobStore::Put(uint64_t number, const v1::Job& job, const JobInputs& inputs) {
  const JobModel& model = inputs.model;
  if (!model.empty() || inputs.encoders) {
    CLEAVE_RETURN_IF_ERROR(CheckRoom(
        db_->db(), model.tail().size() + (inputs.encoders ? inputs.encoders->ByteSizeLong() : 0)));
  }
  rocksdb::WriteBatch batch;
  CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Put(JobKey(number), job.SerializeAsString())));
  if (!model.empty()) CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Put(ModelKey(number), model.tail())));
  if (model.blocks().count > 0) {
    CLEAVE_RETURN_IF_ERROR(
        FromRocks(batch.Put(BlockListKey(number), AsBytes(std::span(&model.blocks(), 1)))));
  }
  if (inputs.encoders) {
    CLEAVE_RETURN_IF_ERROR(
        FromRocks(batch.Put(EncodersKey(number), inputs.encoders->SerializeAsString())));
  }
  // A commit that fails may yet be on disk. If it is not, the next start drops the blocks.
  model.KeepBlocks();
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Commit(batch)));
  if (batch.GetDataSize() >= kLargeValueBytes) {
    rocksdb::FlushOptions in_background;
    in_background.wait = false;
    db_->db().Flush(in_background).PermitUncheckedError();
  }
  return absl::OkStatus();
}

absl::StatusOr<JobInputs> JobStore::Inputs(uint64_t number) const {
  std::string tail;
  rocksdb::Status status = db_->db().Get({}, ModelKey(number), &tail);
  if (!status.IsNotFound()) CLEAVE_RETURN_IF_ERROR(FromRocks(status));
  CLEAVE_ASSIGN_OR_RETURN(const ModelBlocks blocks, BlocksOf(number));
  JobInputs inputs{JobModel(*this, blocks, std::move(tail))};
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
  CLEAVE_ASSIGN_OR_RETURN(const ModelBlocks blocks, BlocksOf(number));
  if (blocks.count > 0) {
    const BlockKeys keys(blocks.id);
    CLEAVE_RETURN_IF_ERROR(FromRocks(batch.Delete(BlockListKey(number))));
    CLEAVE_RETURN_IF_ERROR(FromRocks(batch.DeleteRange(keys.begin, keys.end)));
  }
  return FromRocks(db_->Commit(batch));
}

absl::Status JobStore::Reclaim(uint64_t number) {
  return CompactKeys(db_->db(), kBlockPrefix, ModelKey(number));
}

absl::Status JobStore::PutBlock(uint64_t id, int64_t index, std::string_view bytes) {
  CLEAVE_RETURN_IF_ERROR(CheckRoom(db_->db(), bytes.size()));
  rocksdb::WriteOptions unlogged;
  unlogged.disableWAL = true;
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_->db().Put(unlogged, BlockKeys(id).Of(index), bytes)));
  return FromRocks(db_->Flush());
}

absl::Status JobStore::GetBlock(uint64_t id, int64_t index, std::string& bytes) const {
  rocksdb::ReadOptions once;
  once.fill_cache = false;
  const rocksdb::Status status = db_->db().Get(once, BlockKeys(id).Of(index), &bytes);
  return status.IsNotFound() ? absl::NotFoundError("the job's model has been deleted")
                             : FromRocks(status);
}

absl::Status JobStore::DropBlocks(uint64_t id) {
  const BlockKeys keys(id);
  rocksdb::WriteBatch batch;
  CLEAVE_RETURN_IF_ERROR(FromRocks(batch.DeleteRange(keys.begin, keys.end)));
  CLEAVE_RETURN_IF_ERROR(FromRocks(db_->Commit(batch)));
  return CompactKeys(db_->db(), keys.begin, keys.end);
}

absl::StatusOr<ModelBlocks> JobStore::BlocksOf(uint64_t number) const {
  std::string value;
  const rocksdb::Status status = db_->db().Get({}, BlockListKey(number), &value);
  if (status.IsNotFound()) return ModelBlocks();
  CLEAVE_RETURN_IF_ERROR(FromRocks(status));
  return ParseBlockList(value);
}

// A coordinator that is killed during a submission leaves some behind.
absl::Status JobStore::DropUnlistedBlocks() {
  std::set<uint64_t> unlisted;
  auto cursor = absl::WrapUnique(db_->db().NewIterator({}));
  const auto is_at = [&](std::string_view prefix) {
    return cursor->Valid() && cursor->key().starts_with(prefix);
  };
  for (cursor->Seek(kBlockPrefix); is_at(kBlockPrefix);) {
    const std::string_view rest = cursor->key().ToStringView().substr(kBlockPrefix.size());
    uint64_t id = 0;
    if (!absl::SimpleAtoi(rest.substr(0, rest.find('/')), &id) || !unlisted.insert(id).second) {
      return absl::DataLossError("the job database cannot read the key of a model's block");
    }
    cursor->Seek(BlockKeys(id).end);
  }
  CLEAVE_RETURN_IF_ERROR(FromRocks(cursor->status()));
  for (cursor->Seek(kBlockListPrefix); is_at(kBlockListPrefix); cursor->Next()) {
    CLEAVE_ASSIGN_OR_RETURN(const ModelBlocks listed,
                            ParseBlockList(cursor->value().ToStringView()));
    unlisted.erase(listed.id);
  }
  CLEAVE_RETURN_IF_ERROR(FromRocks(cursor->status()));
  cursor.reset();  // It would keep the dropped files on disk.
  for (const uint64_t id : unlisted) CLEAVE_RETURN_IF_ERROR(DropBlocks(id));
  return absl::OkStatus();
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
