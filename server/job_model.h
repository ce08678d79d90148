#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "common/job/model_files/model_file.h"

namespace cleave {

class JobStore;

// Names the blocks of one model in the JobStore, which keeps this struct byte for byte.
struct ModelBlocks {
  uint64_t id = 0;  // Random, since they are written before their job has a number.
  int64_t count = 0;
  uint64_t crc32c = 0;  // Of all their bytes.
};

// The model that a job runs or starts from. Only its tail is in memory. All before that lies in the
// JobStore, in whole blocks, of which a small model has none. Copies share the blocks, so append
// only before copying. Blocks that no job has kept are deleted with the last copy.
class JobModel final : public ModelFile {
 public:
  static constexpr int64_t kBlockBytes = 8 << 20;

  // An empty model that stays wholly in memory, as one that is served does.
  JobModel() = default;
  // An empty model that spills to `store`, which must outlive it and its copies.
  explicit JobModel(JobStore& store);
  // One that a job has kept there.
  JobModel(const JobStore& store, ModelBlocks blocks, std::string tail);

  // Each block is on disk when this returns.
  absl::Status Append(std::string_view bytes);
  // Says that a job's record now lists the blocks.
  void KeepBlocks() const;

  int64_t size() const override { return blocks_.count * kBlockBytes + std::ssize(tail_); }
  absl::Status Stream(int64_t offset, int64_t bytes, TakePiece take) const override;

  const ModelBlocks& blocks() const { return blocks_; }
  // Never empty unless the model is. Without blocks, it is the whole model.
  const std::string& tail() const& { return tail_; }
  std::string tail() && { return std::move(tail_); }
  // It compares the blocks by their checksum, and so reads none.
  bool SameBytesAs(const JobModel& other) const;

 private:
  struct Draft;

  const JobStore* store_ = nullptr;
  std::shared_ptr<Draft> draft_;  // Null unless it can write blocks.
  ModelBlocks blocks_;
  std::string tail_;
};

}  // namespace cleave
