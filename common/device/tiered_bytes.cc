#include "common/device/tiered_bytes.h"

#include <algorithm>
#include <cstring>

namespace cleave {

TieredBytes::TieredBytes(const Processor& processor, int64_t bytes, DeviceBudget budget,
                         int64_t longest_item)
    : size_(bytes),
      near_(MakeStream(processor)),
      far_(MakePinnedAllocator(processor)),
      far_begin_(bytes) {
  near_.Resize(std::min(bytes, budget.bytes));
  if (near_.size() == bytes) return;
  constexpr int64_t kAlignment = 16;
  far_begin_ = std::max(near_.size() - longest_item, int64_t{0}) / kAlignment * kAlignment;
  if (budget.overflows_to_file) {
    file_ = std::make_unique<ScratchFile>(std::filesystem::temp_directory_path());
    // Writing the last byte makes the rest readable, as a hole that takes no space.
    const std::byte last{};
    file_->Write(bytes - far_begin_ - 1, &last, 1);
  } else {
    far_.Resize(bytes - far_begin_);
  }
}

void TieredBytes::Write(int64_t offset, const void* host, int64_t bytes) {
  if (offset < near_.size()) {
    near_.allocator().CopyIn(near_.data() + offset, host, std::min(bytes, near_.size() - offset));
  }
  const int64_t skipped = std::max(far_begin_ - offset, int64_t{0});
  if (skipped >= bytes) return;
  const std::byte* from = static_cast<const std::byte*>(host) + skipped;
  const int64_t to = offset + skipped - far_begin_;
  if (file_ != nullptr) {
    file_->Write(to, from, bytes - skipped);
  } else {
    std::memcpy(far_.data() + to, from, bytes - skipped);
  }
}

}  // namespace cleave
