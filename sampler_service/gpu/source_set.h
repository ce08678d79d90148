#pragma once

// The distinct sources of each batch of a group, as a bitmap. Marking them removes duplicates, and
// a scan over the words' popcounts then gives each its rank, so nothing is sorted.
//
// A vertex's bit is its slot. Slots are in the order in which a Fragment numbers new sources: this
// part's vertices by row, and then the others by position. If this part has positions 2 to 4:
//
//   position   0 1 2 3 4 5
//   slot       3 4 0 1 2 5

#include <atomic>
#include <cstdint>
#include <memory>

#include "common/samplers/set_bits.h"
#include "sampler_service/gpu/group_layout.h"
#include "sampler_service/graph_part.h"

namespace cleave {

// How kernels see a SourceSet. Any number of threads may insert at once, or erase at once.
struct SourceBitmap {
  static constexpr int kWordBits = 64;

  CLEAVE_HOST_DEVICE int32_t SlotOf(int32_t position) const {
    if (position < first_position) return rows + position;
    return position < first_position + rows ? position - first_position : position;
  }
  // Only for another part's vertex.
  int32_t PositionOf(int32_t slot) const {
    return slot < first_position + rows ? slot - rows : slot;
  }

  CLEAVE_HOST_DEVICE void Insert(int batch, int32_t slot) const {
    uint64_t* word = words + WordOf(batch, slot);
#ifdef __CUDA_ARCH__
    atomicOr(reinterpret_cast<unsigned long long*>(word), BitOf(slot));
#else
    std::atomic_ref(*word).fetch_or(BitOf(slot), std::memory_order_relaxed);
#endif
  }
  CLEAVE_HOST_DEVICE void Erase(int batch, int32_t slot) const {
    uint64_t* word = words + WordOf(batch, slot);
#ifdef __CUDA_ARCH__
    atomicAnd(reinterpret_cast<unsigned long long*>(word), ~BitOf(slot));
#else
    std::atomic_ref(*word).fetch_and(~BitOf(slot), std::memory_order_relaxed);
#endif
  }
  CLEAVE_HOST_DEVICE bool Contains(int batch, int32_t slot) const {
    return (words[WordOf(batch, slot)] & BitOf(slot)) != 0;
  }

  // How many of the batch's members are below `slot`. Only after SourceSet::Rank.
  CLEAVE_HOST_DEVICE int32_t RankOf(int batch, int32_t slot) const {
    const int64_t word = WordOf(batch, slot);
    return static_cast<int32_t>(members_before[word] - members_before[WordOf(batch, 0)]) +
           CountSetBitsBelow(words[word], slot % kWordBits);
  }

  CLEAVE_HOST_DEVICE int64_t WordOf(int batch, int32_t slot) const {
    return batch * words_per_batch + slot / kWordBits;
  }
  CLEAVE_HOST_DEVICE static uint64_t BitOf(int32_t slot) { return uint64_t{1} << slot % kWordBits; }

  int32_t first_position;
  int32_t rows;
  int64_t words_per_batch;  // With a bit to spare, so that the end of the slots has a rank too.
  uint64_t* words = nullptr;
  int64_t* members_before = nullptr;  // By word, over the whole group.
};

// `grid` must outlive it.
template <typename Grid>
class SourceSet {
 public:
  SourceSet(Grid& grid, const GraphPart& graph, const std::shared_ptr<Stream>& stream)
      : grid_(grid),
        bitmap_{graph.first_position(), graph.end_position() - graph.first_position(),
                graph.position_count() / SourceBitmap::kWordBits + 1},
        words_(stream),
        members_before_(stream),
        counts_(stream) {}

  // Valid until the next Clear.
  const SourceBitmap& bitmap() const { return bitmap_; }

  // Leaves an empty set for each of that many batches.
  void Clear(int batches) {
    batches_ = batches;
    uint64_t* words = bitmap_.words = words_.Resize(batches * bitmap_.words_per_batch);
    bitmap_.members_before = members_before_.Resize(words_.size());
    grid_.ForEachThread(words_.size(), [=] CLEAVE_HOST_DEVICE(int64_t i) { words[i] = 0; });
  }

  // Ranks the members as they are now. The two methods below need that too.
  void Rank() {
    const SourceBitmap bitmap = bitmap_;
    grid_.ForEachThread(words_.size(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      bitmap.members_before[i] = CountSetBits(bitmap.words[i]);
    });
    grid_.ExclusiveScan(bitmap.members_before, words_.size());
  }

  // How many members each batch has from the slot `begin` up to `end`. Waits for the device.
  Segments Count(int32_t begin, int32_t end) {
    const SourceBitmap bitmap = bitmap_;
    int32_t* counts = counts_.Resize(batches_);
    grid_.ForEachThread(batches_, [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const auto batch = static_cast<int>(i);
      counts[batch] = bitmap.RankOf(batch, end) - bitmap.RankOf(batch, begin);
    });
    const std::vector<int32_t> counted = counts_.ToHost();
    return SegmentsOf(batches_, [&](int batch) { return counted[batch]; });
  }

  // Writes those members to each batch's array, ascending.
  void List(int32_t begin, int32_t end, const SegmentedArray<int32_t>& out) {
    const SourceBitmap bitmap = bitmap_;
    const int64_t first_word = bitmap.WordOf(0, begin);
    const int64_t words = bitmap.WordOf(0, end) + 1 - first_word;
    grid_.ForEachThread(batches_ * words, [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const auto batch = static_cast<int>(i / words);
      const auto first = static_cast<int32_t>((first_word + i % words) * SourceBitmap::kWordBits);
      int64_t place = bitmap.RankOf(batch, first) - bitmap.RankOf(batch, begin);
      for (uint64_t bits = bitmap.words[bitmap.WordOf(batch, first)]; bits != 0; bits &= bits - 1) {
        const int32_t slot = first + LowestSetBit(bits);
        if (slot >= begin && slot < end) out.arrays[batch][place] = slot;
        ++place;
      }
    });
  }

 private:
  Grid& grid_;
  SourceBitmap bitmap_;
  int batches_ = 0;
  Array<uint64_t> words_;
  Array<int64_t> members_before_;
  Array<int32_t> counts_;
};

}  // namespace cleave
