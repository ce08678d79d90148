#include <algorithm>

#include "common/graph/parallel.h"
#include "worker/kernels/kernels.h"
#include "worker/kernels/simd_rows.h"

namespace cleave {
namespace {

constexpr int64_t kElementsPerTask = 16384;
constexpr int64_t kMostRowsPerTask = 512;

// For the operations that simd_rows.h leaves to the compiler.
template <typename Elementwise>
void RunRows(const Elementwise& shared, int64_t begin, int64_t end) {
  // Stores cannot change a local copy, so its fields stay in registers.
  const Elementwise operation = shared;
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t column = 0; column < operation.columns(); ++column) operation(row, column);
  }
}

void RunRows(const GatherRows& gather, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    std::copy_n(gather.Input(row), gather.columns(), gather.out[row]);
  }
}

}  // namespace

void RunOnCpu(const Operation& operation, int threads) {
  std::visit(
      [threads](const auto& chosen) {
        const int64_t grain =
            std::clamp(kElementsPerTask / chosen.columns(), int64_t{1}, kMostRowsPerTask);
        ParallelFor(threads, chosen.rows(), grain,
                    [&](int64_t begin, int64_t end) { RunRows(chosen, begin, end); });
      },
      operation);
}

}  // namespace cleave
