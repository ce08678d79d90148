#include "server/job_model.h"

#include <algorithm>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/log/log.h"
#include "absl/random/random.h"
#include "server/job_store.h"

namespace cleave {

struct JobModel::Draft {
  Draft(JobStore& store, uint64_t id) : store(store), id(id) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!owns_blocks) return;
    const absl::Status dropped = store.DropBlocks(id);
    LOG_IF(WARNING, !dropped.ok()) << "an unused model stays until the next start: " << dropped;
  }

  JobStore& store;
  const uint64_t id;
  bool owns_blocks = false;
};

JobModel::JobModel(JobStore& store)
    : store_(&store),
      draft_(std::make_shared<Draft>(store, absl::Uniform<uint64_t>(absl::BitGen()))),
      blocks_{.id = draft_->id} {}

JobModel::JobModel(const JobStore& store, ModelBlocks blocks, std::string tail)
    : store_(&store), blocks_(blocks), tail_(std::move(tail)) {}

absl::Status JobModel::Append(std::string_view bytes) {
  if (draft_ == nullptr) CLEAVE_RETURN_IF_ERROR(CheckServable(size() + std::ssize(bytes)));
  while (draft_ != nullptr && std::ssize(tail_) + std::ssize(bytes) > kBlockBytes) {
    const size_t lacking = kBlockBytes - tail_.size();
    tail_ += bytes.substr(0, lacking);
    bytes.remove_prefix(lacking);
    draft_->owns_blocks = true;
    CLEAVE_RETURN_IF_ERROR(draft_->store.PutBlock(blocks_.id, blocks_.count, tail_));
    ++blocks_.count;
    blocks_.crc32c = static_cast<uint32_t>(
        absl::ExtendCrc32c(absl::crc32c_t(static_cast<uint32_t>(blocks_.crc32c)), tail_));
    tail_.clear();
  }
  tail_ += bytes;
  return absl::OkStatus();
}

void JobModel::KeepBlocks() const {
  if (draft_ != nullptr) draft_->owns_blocks = false;
}

absl::Status JobModel::Stream(int64_t offset, int64_t bytes, TakePiece take) const {
  std::string block;
  for (const int64_t end = offset + bytes; offset < end;) {
    const int64_t index = std::min(offset / kBlockBytes, blocks_.count);
    if (index < blocks_.count) CLEAVE_RETURN_IF_ERROR(store_->GetBlock(blocks_.id, index, block));
    const std::string_view whole = index < blocks_.count ? block : tail_;
    const size_t skipped = offset - index * kBlockBytes;
    if (skipped >= whole.size()) return absl::DataLossError("the job's model is cut short");
    const std::string_view range = whole.substr(skipped, end - offset);
    CLEAVE_RETURN_IF_ERROR(InPieces(range, take));
    offset += std::ssize(range);
  }
  return absl::OkStatus();
}

bool JobModel::SameBytesAs(const JobModel& other) const {
  return blocks_.count == other.blocks_.count && blocks_.crc32c == other.blocks_.crc32c &&
         tail_ == other.tail_;
}

}  // namespace cleave
