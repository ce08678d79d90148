#include "graph_store/scratch/spool.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cmath>
#include <system_error>

#include "graph_store/disk_space.h"

namespace cleave::store {
namespace {

// Below the minimum, system calls dominate the cost. Above the maximum, blocks only fill the cache.
constexpr int64_t kMinBucketBlockBytes = 4 << 10;
constexpr int64_t kMaxBucketBlockBytes = 64 << 10;
// A bucket of this size and the radix sort's second buffer together about fit a core's cache.
constexpr int64_t kCachedBucketBytes = 512 << 10;
constexpr int64_t kSpaceCheckBytes = 1 << 20;

}  // namespace

absl::Status CatchScratchErrors(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const std::system_error& error) {
    if (error.code().value() == ENOSPC || error.code().value() == EDQUOT) return DiskIsFull();
    if (error.code().value() == ENOENT) return absl::UnavailableError(error.what());
    return absl::InternalError(error.what());
  }
}

void SpoolFile::Write(int64_t offset, const char* from, int64_t bytes) {
  if (bytes > free_bytes_) {
    free_bytes_ = std::max(bytes, kSpaceCheckBytes);
    if (!disk_.has_space(free_bytes_)) throw std::system_error(ENOSPC, std::generic_category());
  }
  free_bytes_ -= bytes;
  if (!file_) file_.emplace(disk_.folder);
  file_->Write(offset, from, bytes);
}

int Spool::ExtentOf(int64_t offset) const {
  return std::bit_width(static_cast<uint64_t>(offset / block_bytes_ + 1)) - 1;
}

void Spool::WriteTail() {
  const int extent = ExtentOf(written_);
  if (extent == std::ssize(extents_)) extents_.push_back(file_->Reserve(block_bytes_ << extent));
  file_->Write(extents_[extent] + written_ - StartOf(extent), tail_.get(), block_bytes_);
  written_ += std::exchange(tail_bytes_, 0);
}

void Spool::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    if (tail_bytes_ == block_bytes_) WriteTail();
    const size_t copied = bytes.copy(tail_.get() + tail_bytes_, block_bytes_ - tail_bytes_);
    tail_bytes_ += copied;
    bytes.remove_prefix(copied);
  }
}

void Spool::Read(int64_t offset, void* to, int64_t bytes) const {
  auto* out = static_cast<char*>(to);
  const int64_t end = offset + bytes;
  while (offset < std::min(end, written_)) {
    const int extent = ExtentOf(offset);
    const int64_t count = std::min({end, written_, StartOf(extent + 1)}) - offset;
    file_->Read(extents_[extent] + offset - StartOf(extent), out, count);
    offset += count;
    out += count;
  }
  if (offset < end) std::memcpy(out, tail_.get() + (offset - written_), end - offset);
}

int64_t BucketPlan::LeastMemory(int64_t total_bytes) {
  return 2 * std::lround(std::sqrt(static_cast<double>(total_bytes) * kMinBucketBlockBytes));
}

BucketPlan::BucketPlan(int64_t total_bytes, int64_t memory_bytes) : memory_bytes(memory_bytes) {
  const int64_t most_buckets = std::max<int64_t>(1, memory_bytes / 2 / kMinBucketBlockBytes);
  constexpr int64_t kBucketsInMemory = 8;
  bucket_bytes = std::max(std::min(memory_bytes / kBucketsInMemory, kCachedBucketBytes),
                          total_bytes / most_buckets + 1);
}

std::vector<Spool> BucketPlan::MakeBuckets(const ScratchDisk& disk, int64_t count) const {
  // Whole pages spare the kernel from clearing the rest of each.
  const int64_t share = memory_bytes / 2 / std::max<int64_t>(1, count);
  const int64_t block_bytes =
      std::clamp(share - share % kMinBucketBlockBytes, kMinBucketBlockBytes, kMaxBucketBlockBytes);
  const auto file = std::make_shared<SpoolFile>(disk);
  std::vector<Spool> buckets;
  buckets.reserve(count);
  for (int64_t i = 0; i < count; ++i) buckets.emplace_back(file, block_bytes);
  return buckets;
}

}  // namespace cleave::store
