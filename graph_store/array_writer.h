#pragma once

// Buffered writing of one of a draft's arrays. database.h explains drafts, arrays and blocks.

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>

#include "graph_store/database.h"

namespace cleave::store {

// Collects values until they fill a block, and then appends the block to the draft, which must
// outlive it. Call Finish, or the last block is lost. The first error is remembered, later values
// are dropped, and status() and Finish report it. For one thread at a time.
class ArrayWriter {
 public:
  // The default. It is small because an import writes about a dozen arrays at once.
  static constexpr size_t kSmallBlockBytes = kChunkBytes / 4;
  // For an append's arrays. It is smaller still, because a read holds one block of every append.
  static constexpr size_t kLayerBlockBytes = kChunkBytes / 16;

  ArrayWriter(Draft& draft, ArrayId id, size_t block_bytes = kSmallBlockBytes)
      : draft_(draft),
        id_(id),
        block_bytes_(block_bytes),
        block_(std::make_unique_for_overwrite<char[]>(block_bytes)) {}

  // A writer of large blocks, in which no row of `row_bytes` spans two blocks.
  static ArrayWriter OfRows(Draft& draft, ArrayId id, size_t row_bytes) {
    return {draft, id,
            row_bytes > kChunkBytes ? row_bytes
                                    : kChunkBytes - kChunkBytes % std::max<size_t>(1, row_bytes)};
  }

  // Every value of the array must be a T, whose size divides the block's.
  template <typename T>
  void Add(T value) {
    if (used_ == block_bytes_) WriteBlock();
    std::memcpy(block_.get() + used_, &value, sizeof(T));
    used_ += sizeof(T);
  }

  const absl::Status& Append(std::string_view bytes) {
    while (!bytes.empty()) {
      if (used_ == block_bytes_) WriteBlock();
      const size_t copied = bytes.copy(block_.get() + used_, block_bytes_ - used_);
      used_ += copied;
      bytes.remove_prefix(copied);
    }
    return status_;
  }

  const absl::Status& status() const { return status_; }

  absl::Status Finish() {
    WriteBlock();
    return status_;
  }

 private:
  void WriteBlock() {
    if (status_.ok()) status_ = draft_.Append(id_, {block_.get(), used_}, block_bytes_);
    used_ = 0;
  }

  Draft& draft_;
  ArrayId id_;
  size_t block_bytes_;
  std::unique_ptr<char[]> block_;
  size_t used_ = 0;
  absl::Status status_;
};

}  // namespace cleave::store
