#pragma once

// Aggregation on a GPU, where one thread that walked a hub's whole list would keep the rest
// waiting.
//
// A list is cut into segments of one length, counted from its own first edge, and a shorter rest. A
// first kernel reduces every whole segment, and a second combines each list's segments in order,
// and then its rest. Nothing is atomic, so every run gives the same bits.
//
// The host cannot see which lists are long. But number the multiples of the length among all the
// edges: each whole segment holds exactly one. That multiple's number is the segment's slot.
//
//   length 4     edge  0 1 2 3 4 5 6 7 8 9 10 11
//                list  a b b b b b b b b b  b  c
//                slot    [  1  ] [  2  ]              slot 0 is unused, since a is short

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/device/array.h"
#include "common/graph/lower_bound.h"
#include "worker/kernels/gpu/float4_operations.h"

namespace cleave {

CLEAVE_HOST_DEVICE inline float CombineSegments(float earlier, float later) {
  return earlier + later;
}
CLEAVE_HOST_DEVICE inline Float4 CombineSegments(Float4 earlier, Float4 later) {
  earlier.Add(1, later);
  return earlier;
}
CLEAVE_HOST_DEVICE inline AggregateMax::Greatest CombineSegments(AggregateMax::Greatest earlier,
                                                                 AggregateMax::Greatest later) {
  return earlier.LosesTo(later.value) ? later : earlier;
}

template <typename ListOperation>
struct SplitLists {
  using Partial = decltype(std::declval<ListOperation>().Reduce(0, 0, 0, 0));

  ListOperation operation;
  int64_t rows;
  int64_t columns;
  int64_t length;     // Of a segment.
  Partial* partials;  // By slot and column.
};

// A thread for each slot and column.
template <typename ListOperation>
struct ReduceSegments : SplitLists<ListOperation> {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t* lists = this->operation.lists();
    const int64_t length = this->length;
    const int64_t edge = lists[0] + i / this->columns * length;
    if (edge >= lists[this->rows]) return;
    const int64_t row = LowerBound(lists, 0, this->rows, edge + 1) - 1;
    const int64_t begin = edge - (edge - lists[row]) % length;
    if (begin + length > lists[row + 1]) return;
    this->partials[i] = this->operation.Reduce(row, i % this->columns, begin, begin + length);
  }
};

// A thread for each row and column.
template <typename ListOperation>
struct FinishLists : SplitLists<ListOperation> {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    const ListOperation& operation = this->operation;
    const int64_t row = i / this->columns;
    const int64_t column = i - row * this->columns;
    const int64_t* lists = operation.lists();
    const int64_t begin = lists[row];
    const int64_t end = lists[row + 1];
    const int64_t length = this->length;
    const int64_t segments = end - begin < length ? 0 : (end - begin) / length;
    const int64_t rest = begin + segments * length;
    auto total = operation.Reduce(row, column, rest, end);
    if (segments > 0) {
      const int64_t slot = (begin - lists[0] + length - 1) / length;
      const auto* partials = this->partials + slot * this->columns + column;
      auto whole = partials[0];
      for (int64_t segment = 1; segment < segments; ++segment) {
        whole = CombineSegments(whole, partials[segment * this->columns]);
      }
      total = rest < end ? CombineSegments(whole, total) : whole;
    }
    operation.Store(row, column, total);
  }
};

// The lists have at most `edges` in all.
template <typename Grid, typename ListOperation>
void LaunchSplitLists(const Grid& grid, const ListOperation& operation, int64_t edges,
                      Array<float>& scratch) {
  using Partial = typename SplitLists<ListOperation>::Partial;
  // Segments grow past the least length only to keep the partial results within 64 MiB.
  constexpr int64_t kLeastLength = 128;
  constexpr int64_t kMostScratchFloats = int64_t{1} << 24;
  const int64_t columns = operation.columns();
  constexpr int64_t kFloatBytes = sizeof(float);
  const int64_t slot_floats = columns * int64_t{sizeof(Partial)} / kFloatBytes;
  const int64_t length = std::max(kLeastLength, edges * slot_floats / kMostScratchFloats + 1);
  const int64_t slots = edges < length ? 0 : (edges + length - 1) / length;
  const SplitLists<ListOperation> split{
      operation, operation.rows(), columns, length,
      reinterpret_cast<Partial*>(scratch.Resize(slots * slot_floats))};
  grid.ForEachThread(slots * columns, ReduceSegments<ListOperation>{split});
  grid.ForEachThread(split.rows * columns, FinishLists<ListOperation>{split});
}

}  // namespace cleave
