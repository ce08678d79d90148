#pragma once

// An external merge sort of fixed-size records, such as edges.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "graph_store/scratch/spool.h"

namespace cleave::store {

// Sorts the records in a spool within `memory_bytes`: in one go if they fit, and otherwise as
// sorted runs on disk that it then merges. Its buffers are reused from call to call, so it is for
// one thread at a time. Run it under CatchScratchErrors.
//
// A Record is trivially copyable, and has:
//   operator<, which gives the order.
//   uint64_t key(), for a radix sort. A record with a smaller key must be the smaller record.
//   static bool kKeyIsWhole, which is true if records with equal keys need no further sorting.
template <typename Record>
class SpoolSorter {
 public:
  SpoolSorter(ScratchDisk disk, int64_t memory_bytes)
      : disk_(std::move(disk)), capacity_(std::max<int64_t>(1, memory_bytes / 2 / kRecordBytes)) {}

  // Calls `visit` with successive spans of the sorted records. Each is valid only during its call.
  template <typename Visit>
  void Sort(const Spool& spool, const Visit& visit) {
    const int64_t count = spool.size() / kRecordBytes;
    if (count <= capacity_) return visit(SortRun(spool, 0, count));
    Spool sorted(disk_);
    std::vector<Run> runs;
    for (int64_t first = 0; first < count; first += capacity_) {
      const std::span<const Record> run = SortRun(spool, first, std::min(capacity_, count - first));
      sorted.Append({reinterpret_cast<const char*>(run.data()), run.size_bytes()});
      runs.push_back({.next = first, .end = first + std::ssize(run)});
    }
    Merge(sorted, std::move(runs), visit);
  }

 private:
  static_assert(std::is_trivially_copyable_v<Record>);
  static constexpr int64_t kRecordBytes = sizeof(Record);
  static constexpr int kMaxDigitBits = 11;

  struct Run {
    int64_t next;  // The first record that is not loaded yet.
    int64_t end;
    std::span<Record> buffer = {};
    std::span<const Record> loaded = {};
  };

  static std::span<Record> Sized(std::vector<Record>& buffer, int64_t count) {
    if (std::ssize(buffer) < count) {
      buffer = std::vector<Record>();  // Growing in place would hold both sizes at once.
      buffer.resize(count);
    }
    return std::span(buffer).first(count);
  }

  std::span<const Record> SortRun(const Spool& spool, int64_t first, int64_t count) {
    std::span<Record> records = Sized(records_, count);
    spool.Read(first * kRecordBytes, records.data(), count * kRecordBytes);
    records = SortByKey(records, Sized(spare_, count));
    if constexpr (!Record::kKeyIsWhole) {
      for (auto begin = records.begin(), end = begin; begin != records.end(); begin = end) {
        while (end != records.end() && end->key() == begin->key()) ++end;
        std::sort(begin, end);
      }
    }
    return records;
  }

  // A radix sort over the bits in which keys differ. Returns whichever span holds the result.
  static std::span<Record> SortByKey(std::span<Record> from, std::span<Record> to) {
    uint64_t differing = 0;
    for (const Record& record : from) differing |= record.key() ^ from.front().key();
    const int bits = std::bit_width(differing);
    const int passes = (bits + kMaxDigitBits - 1) / kMaxDigitBits;
    std::vector<size_t> places;
    for (int pass = 0; pass < passes; ++pass) {
      const int digit_bits = (bits + passes - 1) / passes;
      const int shift = pass * digit_bits;
      const uint64_t mask = (uint64_t{1} << digit_bits) - 1;
      places.assign(mask + 1, 0);
      for (const Record& record : from) ++places[record.key() >> shift & mask];
      std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
      for (const Record record : from) to[places[record.key() >> shift & mask]++] = record;
      std::swap(from, to);
    }
    return from;
  }

  template <typename Visit>
  void Merge(const Spool& sorted, std::vector<Run> runs, const Visit& visit) {
    const auto load = [&](Run& run) {
      const int64_t count = std::min(std::ssize(run.buffer), run.end - run.next);
      sorted.Read(run.next * kRecordBytes, run.buffer.data(), count * kRecordBytes);
      run.loaded = run.buffer.first(count);
      run.next += count;
    };
    const int64_t share = std::max<int64_t>(1, capacity_ / std::ssize(runs));
    const std::span<Record> buffers = Sized(records_, share * std::ssize(runs));
    std::vector<Run*> heap;
    for (Run& run : runs) {
      run.buffer = buffers.subspan(heap.size() * share, share);
      load(run);
      heap.push_back(&run);
    }
    const auto later = [](const Run* a, const Run* b) { return b->loaded[0] < a->loaded[0]; };
    std::ranges::make_heap(heap, later);
    while (!heap.empty()) {
      std::ranges::pop_heap(heap, later);
      Run& run = *heap.back();
      visit(run.loaded.first(1));
      run.loaded = run.loaded.subspan(1);
      if (run.loaded.empty()) load(run);
      if (run.loaded.empty()) {
        heap.pop_back();
      } else {
        std::ranges::push_heap(heap, later);
      }
    }
  }

  ScratchDisk disk_;
  int64_t capacity_;  // In records, of each of the two buffers.
  std::vector<Record> records_;
  std::vector<Record> spare_;
};

}  // namespace cleave::store
