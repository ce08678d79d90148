#pragma once

// The CPU's SIMD versions of the busiest elementwise operations. Threads may run disjoint ranges of
// rows at once.

#include <algorithm>
#include <cstdint>

#include "worker/kernels/aggregation_operations.h"
#include "worker/kernels/dense_operations.h"

namespace cleave {

inline constexpr int64_t kFloatsPerLine = 16;  // Of the cache.
inline constexpr int kPrefetchLevel = 2;       // Into the second-level cache.

[[gnu::always_inline]] inline void PrefetchRow(const float* row, int64_t width) {
  // The hardware follows a longer row by itself.
  constexpr int64_t kMostFloats = 256;
  const int64_t count = std::min(width, kMostFloats);
  for (int64_t i = 0; i < count; i += kFloatsPerLine)
    __builtin_prefetch(row + i, 0, kPrefetchLevel);
  __builtin_prefetch(row + count - 1, 0, kPrefetchLevel);
}

// Each computes rows [begin, end) of an operation, with the widest vectors that this CPU has.
void RunRows(const Aggregate& operation, int64_t begin, int64_t end);
void RunRows(const AggregateBackward& operation, int64_t begin, int64_t end);
void RunRows(const AggregateMax& operation, int64_t begin, int64_t end);
void RunRows(const AggregateMaxBackward& operation, int64_t begin, int64_t end);
void RunRows(const EdgeDot& operation, int64_t begin, int64_t end);
void RunRows(const Activate& operation, int64_t begin, int64_t end);
void RunRows(const ActivateBackward& operation, int64_t begin, int64_t end);

}  // namespace cleave
