#include "worker/kernels/cpu_kernels.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/graph/divide_up.h"
#include "common/graph/parallel.h"
#include "worker/kernels/simd_bf16.h"
#include "worker/kernels/simd_matmul.h"
#include "worker/kernels/simd_rows.h"

namespace cleave {
namespace {

// The most that a tile of elementwise operations has.
constexpr int64_t kElementsPerTile = 16384;
constexpr int64_t kMostTileRows = 512;
// With a layer's weights, a tile of this many rows stays in a core's second-level cache.
constexpr int64_t kMatMulTileRows = 96;
// Operations that sum over rows are split into tasks, each with partial sums of its own. This many
// tasks let the other threads make up for one that has to share its core.
constexpr int64_t kSumsPerThread = 16;
constexpr int64_t kMostSumFloats = int64_t{1} << 21;  // Of all tasks together.
constexpr int64_t kTilesPerSum = 4;                   // At least.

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
  constexpr int64_t kRowsAhead = 8;
  for (int64_t row = begin; row < end; ++row) {
    if (row + kRowsAhead < gather.rows()) {
      PrefetchRow(gather.Input(row + kRowsAhead), gather.columns());
    }
    std::copy_n(gather.Input(row), gather.columns(), gather.out[row]);
  }
}

void RunRows(const AddOwnRows& add, int64_t begin, int64_t end) {
  const float scale = add.epsilon != nullptr ? 1 + *add.epsilon : 1;
  for (int64_t row = begin; row < end; ++row) {
    const float* own = add.from[static_cast<int32_t>(add.first + row)];
    float* out = add.out[row];
    for (int64_t column = 0; column < add.columns(); ++column) out[column] += scale * own[column];
  }
}

void RunRows(const Gelu& gelu, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const KeyedRandom mask = gelu.as.MaskOf(row);
    for (int64_t column = 0; column < gelu.columns(); ++column) gelu.Apply(row, column, mask);
  }
}

// How many rows from `row` on one system call can read, since they follow each other in a file.
int64_t RowsInOneRead(const LoadRows& load, int64_t row, int64_t end) {
  const int64_t offset = load.Offset(row);
  if (!load.stored.IsInFile(offset, load.row_bytes()) || load.out.stride != load.columns())
    return 1;
  int64_t count = 1;
  while (row + count < end && load.Offset(row + count) == offset + count * load.row_bytes())
    ++count;
  return count;
}

void RunRows(const LoadRows& load, int64_t begin, int64_t end) {
  std::vector<uint16_t> buffer;
  for (int64_t row = begin, count = 0; row < end; row += count) {
    count = RowsInOneRead(load, row, end);
    const int64_t bytes = count * load.row_bytes();
    float* out = load.out[row];
    if (load.precision == Precision::kFp32) {
      const void* values = load.stored.Read(load.Offset(row), bytes, out);
      if (values != out) std::memcpy(out, values, bytes);
      continue;
    }
    buffer.resize(count * load.columns());
    const auto* values =
        reinterpret_cast<const uint16_t*>(load.stored.Read(load.Offset(row), bytes, buffer.data()));
    if (load.precision == Precision::kFp16) {
      std::transform(values, values + buffer.size(), out, WidenFp16);
    } else {
      std::transform(values, values + buffer.size(), out, WidenBf16);
    }
  }
}

void RunRows(const ElementwiseOperation& operation, int64_t begin, int64_t end) {
  std::visit([&](const auto& chosen) { RunRows(chosen, begin, end); }, operation);
}

template <typename Rowwise>
int64_t RowsOf(const Rowwise& operation) {
  return operation.rows();
}

template <typename... Kinds>
int64_t RowsOf(const std::variant<Kinds...>& operation) {
  return std::visit([](const auto& chosen) { return RowsOf(chosen); }, operation);
}

int64_t TileRowsOf(const Operation& operation) {
  const auto* elementwise = std::get_if<ElementwiseOperation>(&operation);
  if (elementwise == nullptr) return kMatMulTileRows;
  const int64_t columns = std::visit([](const auto& own) { return own.columns(); }, *elementwise);
  return std::clamp(kElementsPerTile / columns, int64_t{1}, kMostTileRows);
}

// The matrix that an operation sums all its rows into, if there is one.
Matrix* SumOf(Operation& operation) {
  if (auto* outer = std::get_if<SumOuterProducts>(&operation)) return &outer->out;
  if (auto* rows = std::get_if<SumRows>(&operation)) return &rows->out;
  return nullptr;
}

// Whole cache lines, so that threads share none.
int64_t Padded(int64_t floats) { return DivideUp(floats, kFloatsPerLine) * kFloatsPerLine; }

// One execution of FusedOperations. Each task has a fixed range of tiles and partial sums of its
// own, so no result depends on which thread took it.
class FusedRun {
 public:
  FusedRun(std::span<const Operation> operations, int threads, bool in_bf16)
      : operations_(operations.begin(), operations.end()), threads_(threads), in_bf16_(in_bf16) {
    for (Operation& operation : operations_) {
      rows_ = std::max(rows_, RowsOf(operation));
      tile_ = std::min(tile_, TileRowsOf(operation));
      if (const Matrix* sum = SumOf(operation)) sum_floats_ += Padded(sum->rows * sum->columns);
      if (const auto* matmul = std::get_if<MatMul>(&operation)) {
        packed_floats_ += PackedSize(matmul->right);
      }
    }
    if (packed_floats_ + sum_floats_ > 0) tile_ = kMatMulTileRows;
    task_rows_ = tile_;
    if (sum_floats_ == 0) return;
    const int64_t tasks = threads == 1 ? 1
                                       : std::clamp<int64_t>(kMostSumFloats / sum_floats_, threads,
                                                             threads * kSumsPerThread);
    task_rows_ *= std::max(kTilesPerSum, DivideUp(rows_, tile_ * tasks));
  }

  void Run(Array<float>& scratch) {
    const int64_t tasks = DivideUp(rows_, task_rows_);
    float* next = scratch.Resize(packed_floats_ + tasks * sum_floats_);
    for (const Operation& operation : operations_) {
      packed_.push_back(next);
      if (const auto* matmul = std::get_if<MatMul>(&operation)) {
        if (rows_ > 0) (Rounds(*matmul) ? PackInBf16 : Pack)(matmul->right, next);
        next += PackedSize(matmul->right);
      }
    }
    sums_ = next;
    ParallelFor(threads_, rows_, task_rows_,
                [this](int64_t begin, int64_t end) { RunTask(begin, end); });
    AddPartialSums(tasks);
  }

 private:
  bool Rounds(const MatMul& matmul) const { return in_bf16_ && !matmul.exact; }

  void AddPartialSums(int64_t tasks) {
    float* next = sums_;
    for (Operation& operation : operations_) {
      const Matrix* sum = SumOf(operation);
      if (sum == nullptr) continue;
      ParallelFor(threads_, sum->rows, DivideUp(kElementsPerTile, sum->columns),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t row = begin; row < end; ++row) {
                      const Matrix partial{next + row * sum->columns, tasks, sum->columns,
                                           sum_floats_};
                      RunRows(SumRows{partial, sum->Rows(row, 1)}, 0, tasks);
                    }
                  });
      next += Padded(sum->rows * sum->columns);
    }
  }

  void RunTask(int64_t begin, int64_t end) {
    if (sum_floats_ == 0) {
      RunTile(operations_, begin, end);
      return;
    }
    float* next = sums_ + begin / task_rows_ * sum_floats_;
    std::fill_n(next, sum_floats_, 0);
    std::vector<Operation> own = operations_;
    for (Operation& operation : own) {
      if (Matrix* sum = SumOf(operation)) {
        *sum = {next, sum->rows, sum->columns, sum->columns};
        next += Padded(sum->rows * sum->columns);
      }
    }
    for (; begin < end; begin += tile_) RunTile(own, begin, std::min(end, begin + tile_));
  }

  void RunTile(const std::vector<Operation>& operations, int64_t begin, int64_t tile_end) const {
    for (size_t i = 0; i < operations.size(); ++i) {
      const int64_t end = std::min(tile_end, RowsOf(operations[i]));
      if (begin >= end) continue;
      std::visit([&](const auto& operation) { RunOne(operation, packed_[i], begin, end); },
                 operations[i]);
    }
  }

  template <typename Kind>
  void RunOne(const Kind& operation, const float* packed, int64_t begin, int64_t end) const {
    if constexpr (std::is_same_v<Kind, MatMul>) {
      if (Rounds(operation)) return RunRowsInBf16(operation, packed, begin, end);
      RunRows(operation, packed, begin, end);
    } else {
      if constexpr (std::is_same_v<Kind, SumOuterProducts>) {
        if (in_bf16_) return RunRowsInBf16(operation, begin, end);
      }
      RunRows(operation, begin, end);
    }
  }

  std::vector<Operation> operations_;
  const int threads_;
  const bool in_bf16_;
  int64_t rows_ = 0;
  int64_t tile_ = kElementsPerTile;
  int64_t task_rows_;
  int64_t packed_floats_ = 0;
  int64_t sum_floats_ = 0;      // Of one task.
  std::vector<float*> packed_;  // By operation.
  float* sums_ = nullptr;
};

}  // namespace

void RunOnCpu(std::span<const Operation> operations, int threads, Array<float>& scratch,
              bool in_bf16) {
  FusedRun(operations, threads, in_bf16).Run(scratch);
}

}  // namespace cleave
