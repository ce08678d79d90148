#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

#include "common/device/array.h"
#include "common/device/host_device.h"
#include "common/graph/scratch_file.h"

namespace cleave {

// How much of something a device may hold, and where the rest goes.
struct DeviceBudget {
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  // Only the host's kernels can read a file, so another device's overflow stays in pinned memory.
  static DeviceBudget On(const Processor& processor, int64_t bytes) {
    return {bytes, processor.capabilities().is_host};
  }

  int64_t bytes = kUnlimited;
  bool overflows_to_file = false;
};

// How kernels read a TieredBytes, which must outlive it. Each call takes one item: a range no
// longer than the `longest_item` that the TieredBytes was made with.
struct TieredView {
  // The item's address. Use it only if there is no file.
  CLEAVE_HOST_DEVICE const std::byte* At(int64_t offset, int64_t bytes) const {
    return offset + bytes <= near_end ? near + offset : far + (offset - far_begin);
  }

  bool IsInFile(int64_t offset, int64_t bytes) const {
    return file != nullptr && offset + bytes > near_end;
  }

  // The item where it lies, or in `buffer` if it had to be read.
  const std::byte* Read(int64_t offset, int64_t bytes, void* buffer) const {
    if (!IsInFile(offset, bytes)) return At(offset, bytes);
    file->Read(offset - far_begin, buffer, bytes);
    return static_cast<const std::byte*>(buffer);
  }

  const std::byte* near;  // On the device: the bytes before `near_end`.
  int64_t near_end;
  const std::byte* far;  // In pinned memory: the bytes from `far_begin`, unless `file` has them.
  int64_t far_begin;
  const ScratchFile* file;  // Null unless the overflow is in a file.
};

// A run of bytes whose beginning lies on a device, and whose rest lies in pinned memory or in a
// scratch file. Any number of threads may read it between writes.
class TieredBytes {
 public:
  // The tiers overlap by `longest_item`, so that any range of up to that size lies whole in one.
  TieredBytes(const Processor& processor, int64_t bytes, DeviceBudget budget, int64_t longest_item);

  int64_t size() const { return size_; }
  void Write(int64_t offset, const void* host, int64_t bytes);
  // For a kernel that writes items of the device's tier.
  std::byte* near() { return near_.data(); }
  TieredView view() const {
    return {near_.data(), near_.size(), far_.data(), far_begin_, file_.get()};
  }

 private:
  int64_t size_;
  Array<std::byte> near_;
  Array<std::byte> far_;
  std::unique_ptr<ScratchFile> file_;
  int64_t far_begin_;
};

}  // namespace cleave
