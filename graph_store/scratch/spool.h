#pragma once

// Spools: append-only byte buffers that spill to a scratch file, for data that may not fit in
// memory. They are filled in the innermost loops, so a failure of the disk is thrown and not
// returned. Run code that uses them under CatchScratchErrors.

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/graph/scratch_file.h"

namespace cleave::store {

// Where scratch files go.
struct ScratchDisk {
  std::filesystem::path folder;
  // Whether so many more bytes may be written there.
  std::function<bool(int64_t)> has_space;
};

// Returns what `work` returns, or a status for what a spool threw: RESOURCE_EXHAUSTED if the disk
// is full.
absl::Status CatchScratchErrors(absl::FunctionRef<absl::Status()> work);

// The scratch file behind one or more spools. It is created only when one of them first spills. All
// those spools must be used by one thread at a time.
class SpoolFile {
 public:
  explicit SpoolFile(ScratchDisk disk) : disk_(std::move(disk)) {}

  // Returns where the bytes start. They take no space until they are written.
  int64_t Reserve(int64_t bytes) { return std::exchange(reserved_, reserved_ + bytes); }
  void Write(int64_t offset, const char* from, int64_t bytes);
  void Read(int64_t offset, char* to, int64_t bytes) const { file_->Read(offset, to, bytes); }

 private:
  ScratchDisk disk_;
  std::optional<ScratchFile> file_;
  int64_t reserved_ = 0;
  int64_t free_bytes_ = 0;  // How much more the disk is known to have room for.
};

// A growing sequence of bytes, of which only the last block is in memory. For one thread at a time.
class Spool {
 public:
  static constexpr int64_t kDefaultBlockBytes = 256 << 10;

  explicit Spool(const ScratchDisk& disk)
      : Spool(std::make_shared<SpoolFile>(disk), kDefaultBlockBytes) {}
  Spool(std::shared_ptr<SpoolFile> file, int64_t block_bytes)
      : file_(std::move(file)),
        block_bytes_(block_bytes),
        tail_(std::make_unique_for_overwrite<char[]>(block_bytes)) {}

  int64_t size() const { return written_ + tail_bytes_; }

  void Append(std::string_view bytes);
  // Appends the bytes of a trivially copyable value.
  template <typename T>
  void Add(const T& value) {
    if (tail_bytes_ + int64_t{sizeof(T)} > block_bytes_) {
      return Append({reinterpret_cast<const char*>(&value), sizeof(T)});
    }
    std::memcpy(tail_.get() + tail_bytes_, &value, sizeof(T));
    tail_bytes_ += sizeof(T);
  }

  // The bytes must have been appended.
  void Read(int64_t offset, void* to, int64_t bytes) const;

  // The disk's space comes back only when every spool of the file is destroyed.
  void Clear() { written_ = tail_bytes_ = 0; }

 private:
  int ExtentOf(int64_t offset) const;
  // The offset in the spool at which an extent starts.
  int64_t StartOf(int extent) const { return ((int64_t{1} << extent) - 1) * block_bytes_; }
  void WriteTail();

  std::shared_ptr<SpoolFile> file_;
  int64_t block_bytes_;
  std::unique_ptr<char[]> tail_;
  int64_t tail_bytes_ = 0;
  int64_t written_ = 0;
  // Where each extent lies in the file. Each is twice as long as the one before, so that this list
  // stays short and reads are long.
  std::vector<int64_t> extents_;
};

// Sizes the buckets of an external distribution sort, which splits `total_bytes` into spools by
// ranges of a key, so that each spool can then be sorted in memory.
struct BucketPlan {
  // The least memory in which every bucket can be sorted beside the blocks of all the buckets.
  static int64_t LeastMemory(int64_t total_bytes);

  BucketPlan(int64_t total_bytes, int64_t memory_bytes);

  // Spools in one file, whose blocks take half of the memory.
  std::vector<Spool> MakeBuckets(const ScratchDisk& disk, int64_t count) const;

  int64_t memory_bytes;
  // How much data each bucket should get.
  int64_t bucket_bytes;
};

}  // namespace cleave::store
