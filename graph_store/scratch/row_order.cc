#include "graph_store/scratch/row_order.h"

#include <algorithm>
#include <string>
#include <vector>

#include "common/status.h"

namespace cleave::store {
namespace {

// Reads a spool in pieces that hold whole rows.
absl::Status ForEachPiece(const Spool& spool, int64_t row_bytes, Sink<std::string_view> sink) {
  const int64_t piece_bytes =
      std::max<int64_t>(1, Spool::kDefaultBlockBytes / row_bytes) * row_bytes;
  std::string piece;
  for (int64_t offset = 0; offset < spool.size(); offset += piece_bytes) {
    piece.resize(std::min(piece_bytes, spool.size() - offset));
    spool.Read(offset, piece.data(), std::ssize(piece));
    CLEAVE_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

// Rows distributed to buckets by ranges of their keys. In a bucket, each row follows a uint32: its
// key's offset in the range.
class RowBuckets {
 public:
  RowBuckets(int64_t key_count, int64_t row_bytes, const ScratchDisk& disk, int64_t memory_bytes)
      : row_bytes_(row_bytes) {
    const BucketPlan plan(key_count * row_bytes, memory_bytes);
    range_ = std::clamp<int64_t>(plan.bucket_bytes / row_bytes, 1, key_count);
    buckets_ = plan.MakeBuckets(disk, (key_count + range_ - 1) / range_);
  }

  // Takes the spool so as to free its space.
  absl::Status Deal(Spool&& spool, std::span<const uint32_t> keys) {
    const Spool rows = std::move(spool);
    auto key = keys.begin();
    return ForEachPiece(rows, row_bytes_, [&](std::string_view piece) {
      for (; !piece.empty(); piece.remove_prefix(row_bytes_), ++key) {
        Spool& bucket = buckets_[*key / range_];
        bucket.Add<uint32_t>(*key % range_);
        bucket.Append(piece.substr(0, row_bytes_));
      }
      return absl::OkStatus();
    });
  }

  absl::Status Drain(Sink<std::string_view> sink) const {
    const int64_t entry_bytes = sizeof(uint32_t) + row_bytes_;
    std::string placed(range_ * row_bytes_, '\0');
    std::vector<bool> present;
    for (const Spool& bucket : buckets_) {
      present.assign(range_, false);
      CLEAVE_RETURN_IF_ERROR(ForEachPiece(bucket, entry_bytes, [&](std::string_view piece) {
        for (; !piece.empty(); piece.remove_prefix(entry_bytes)) {
          uint32_t place = 0;
          std::memcpy(&place, piece.data(), sizeof(place));
          piece.copy(&placed[place * row_bytes_], row_bytes_, sizeof(place));
          present[place] = true;
        }
        return absl::OkStatus();
      }));
      for (int64_t place = 0; place < range_; ++place) {
        if (!present[place]) continue;
        CLEAVE_RETURN_IF_ERROR(sink(std::string_view(&placed[place * row_bytes_], row_bytes_)));
      }
    }
    return absl::OkStatus();
  }

 private:
  int64_t row_bytes_;
  int64_t range_;
  std::vector<Spool> buckets_;
};

}  // namespace

absl::Status ReadRowsByKey(Spool rows, std::span<const uint32_t> keys, const ScratchDisk& disk,
                           int64_t memory_bytes, Sink<std::string_view> sink) {
  if (rows.size() == 0 || std::ranges::is_sorted(keys)) return ForEachPiece(rows, 1, sink);
  RowBuckets buckets(int64_t{std::ranges::max(keys)} + 1, rows.size() / std::ssize(keys), disk,
                     memory_bytes);
  CLEAVE_RETURN_IF_ERROR(buckets.Deal(std::move(rows), keys));
  return buckets.Drain(sink);
}

}  // namespace cleave::store
