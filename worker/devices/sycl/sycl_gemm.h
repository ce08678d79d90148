#pragma once

// Matrix multiplication in plain SYCL, which has no standard BLAS. It is always in float32.
//
// A work-group computes one 64 x 64 tile of the output. It walks along the depth, 16 terms at a
// time: it copies that strip of each operand into local memory, and each of its 16 x 16 work-items
// adds to a 4 x 4 block of sums in its registers.
//
// A weight's gradient has a few tiles and a depth of a whole batch's rows, which would leave most
// of a GPU idle. So such a depth is cut into slices ("split-K"), and a second kernel adds up their
// partial sums in order. The slices depend only on the shapes, so every run gives the same bits.

#include <algorithm>
#include <cstdint>

#include "common/graph/divide_up.h"
#include "worker/devices/gemm.h"
#include "worker/devices/sycl/sycl_grid.h"

namespace cleave::sycl_gemm {

inline constexpr int kSideThreads = 16;
inline constexpr int kBlock = 4;
inline constexpr int kTile = kSideThreads * kBlock;
inline constexpr int kStripDepth = 16;
// The extra column spreads a transposing copy over the banks of local memory.
inline constexpr int kStripStride = kTile + 1;
inline constexpr int kStripFloats = kStripDepth * kStripStride;
static_assert(kSideThreads * kSideThreads == kSyclGroupThreads);

// Either operand, transposed or not, as `lines` vectors that run along the depth: the rows of the
// left one, or the columns of the right one.
struct Operand {
  static Operand RowsOf(Matrix matrix) { return {matrix.data, matrix.rows, matrix.stride, 1}; }
  static Operand ColumnsOf(Matrix matrix) {
    return {matrix.data, matrix.columns, 1, matrix.stride};
  }

  // One work-item's share of copying a strip. What lies past the last line or `end` becomes 0.
  void CopyStrip(int thread, int64_t first_line, int64_t begin, int64_t end, float* strip) const {
    // Neighbouring work-items read neighbouring addresses.
    const bool along_depth = term_step == 1;
    for (int i = thread; i < kTile * kStripDepth; i += kSyclGroupThreads) {
      const int line = along_depth ? i / kStripDepth : i % kTile;
      const int term = along_depth ? i % kStripDepth : i / kTile;
      const bool inside = first_line + line < lines && begin + term < end;
      strip[term * kStripStride + line] =
          inside ? data[(first_line + line) * line_step + (begin + term) * term_step] : 0.0F;
    }
  }

  const float* data;
  int64_t lines;
  int64_t line_step;
  int64_t term_step;
};

// Where finished sums go.
struct Output {
  void Store(int64_t row, int64_t column, float sum) const {
    float& value = matrix[row][column];
    value = add ? value + scale * sum : scale * sum;
  }

  Matrix matrix;
  float scale;
  bool add;
};

// The first kernel. A task is one slice of one tile.
struct TileKernel {
  using Block = float[kBlock][kBlock];

  int64_t tile_columns() const { return DivideUp(right.lines, kTile); }
  int64_t tiles() const { return DivideUp(left.lines, kTile) * tile_columns(); }
  int64_t slices() const { return DivideUp(depth, slice_depth); }

  // `strips` is local memory for two strips.
  void operator()(const sycl::group<1>& group, int64_t task, float* strips) const {
    const auto thread = static_cast<int>(group.get_local_id(0));
    const int64_t slice = task / tiles();
    const int64_t first_row = task % tiles() / tile_columns() * kTile;
    const int64_t first_column = task % tile_columns() * kTile;
    const int64_t end = std::min(depth, (slice + 1) * slice_depth);
    const int row = thread / kSideThreads;
    const int column = thread % kSideThreads;
    Block sums = {};
    for (int64_t begin = slice * slice_depth; begin < end; begin += kStripDepth) {
      left.CopyStrip(thread, first_row, begin, end, strips);
      right.CopyStrip(thread, first_column, begin, end, strips + kStripFloats);
      sycl::group_barrier(group);
      AddProducts(strips + row, strips + kStripFloats + column, sums);
      sycl::group_barrier(group);
    }
    StoreBlock(sums, slice, first_row + row, first_column + column);
  }

  // A block's rows and columns are kSideThreads apart, so that neighbours' stores coalesce.
  static void AddProducts(const float* lefts, const float* rights, Block& sums) {
    for (int at = 0; at < kStripFloats; at += kStripStride) {
#pragma unroll
      for (int i = 0; i < kBlock; ++i) {
#pragma unroll
        for (int j = 0; j < kBlock; ++j) {
          sums[i][j] += lefts[at + i * kSideThreads] * rights[at + j * kSideThreads];
        }
      }
    }
  }

  void StoreBlock(const Block& sums, int64_t slice, int64_t first_row, int64_t first_column) const {
#pragma unroll
    for (int i = 0; i < kBlock; ++i) {
#pragma unroll
      for (int j = 0; j < kBlock; ++j) {
        const int64_t row = first_row + i * kSideThreads;
        const int64_t column = first_column + j * kSideThreads;
        if (row < left.lines && column < right.lines) {
          out.Store(slice * left.lines + row, column, sums[i][j]);
        }
      }
    }
  }

  Operand left;
  Operand right;
  int64_t depth;
  int64_t slice_depth;
  Output out;  // Each slice has its own rows, below those of the slice before.
};

// Slices are deep enough to repay the second kernel, and just enough to occupy a GPU. That also
// bounds their partial sums to 4 MiB.
inline int64_t SliceDepth(int64_t depth, int64_t tiles) {
  constexpr int64_t kLeastSliceDepth = 512;
  constexpr int64_t kWantedTasks = 256;
  const int64_t slices = std::max<int64_t>(1, kWantedTasks / tiles);
  return std::max(kLeastSliceDepth, DivideUp(depth, slices * kStripDepth) * kStripDepth);
}

inline void LaunchTiles(SyclStream& stream, const TileKernel& kernel) {
  const int64_t tasks = kernel.tiles() * kernel.slices();
  stream.Submit([&](sycl::handler& handler) {
    const sycl::local_accessor<float> strips(sycl::range<1>(2 * kStripFloats), handler);
    handler.parallel_for(SyclGroups(tasks, kSyclGroupThreads), [=](sycl::nd_item<1> item) {
      const int64_t groups = item.get_group_range(0);
      for (int64_t task = item.get_group(0); task < tasks; task += groups) {
        kernel(item.get_group(), task, &strips[0]);
      }
    });
  });
}

inline void LaunchSumOfSlices(const SyclGrid& grid, Matrix partial_sums, const Output& out) {
  const int64_t values = out.matrix.rows * out.matrix.columns;
  const int64_t all_values = partial_sums.rows * partial_sums.columns;
  grid.ForEachThread(values, [=](int64_t i) {
    float sum = 0;
    for (int64_t at = i; at < all_values; at += values) sum += partial_sums.data[at];
    out.Store(i / out.matrix.columns, i % out.matrix.columns, sum);
  });
}

// Queues `gemm`, none of whose matrices may be empty. It may resize and overwrite `scratch`.
inline void Launch(const SyclGrid& grid, const Gemm& gemm, Array<float>& scratch) {
  const Output out{gemm.out, gemm.scale, gemm.add};
  TileKernel kernel{
      .left = (gemm.left.transposed ? Operand::ColumnsOf : Operand::RowsOf)(gemm.left.matrix),
      .right = (gemm.right.transposed ? Operand::RowsOf : Operand::ColumnsOf)(gemm.right.matrix),
      .depth = gemm.depth(),
      .slice_depth = gemm.depth(),
      .out = out};
  kernel.slice_depth = SliceDepth(kernel.depth, kernel.tiles());
  if (kernel.slices() == 1) return LaunchTiles(grid.stream(), kernel);
  const Matrix partial_sums = Shape(scratch, kernel.slices() * gemm.out.rows, gemm.out.columns);
  kernel.out = {partial_sums, /*scale=*/1, /*add=*/false};
  LaunchTiles(grid.stream(), kernel);
  LaunchSumOfSlices(grid, partial_sums, out);
}

}  // namespace cleave::sycl_gemm
