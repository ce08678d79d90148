// Highway compiles this file once for each instruction set, and picks among them at run time.

#include "worker/kernels/simd_matmul.h"

#include <algorithm>

#include "worker/kernels/simd_sparse.h"
#include "worker/kernels/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/simd_matmul.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

#include "worker/kernels/simd_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace cleave::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;

constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int kBlockRows = 6;
constexpr int kBlockVectors = PanelVectors(kLanes);
constexpr int64_t kPanelColumns = kBlockVectors * kLanes;

// A GEMM with at most kPanelColumns columns. Left's element (i, k) is
// left[i * left_row_step + k * left_depth_step].
struct Panel {
  const float* left;
  int64_t left_row_step;
  int64_t left_depth_step;
  const float* right;
  int64_t right_stride;
  int64_t depth;
  Matrix out;
  float scale;
  bool add;
};

template <Lane kLane>
HWY_INLINE hn::Vec<Floats> AddProducts(hn::Vec<Floats> left, hn::Vec<Floats> right,
                                       hn::Vec<Floats> sum) {
  if constexpr (kLane == Lane::kFloat) {
    return hn::MulAdd(left, right, sum);
  } else {
#if HWY_TARGET == HWY_AVX3
    // Highway has it only in a further target, for which every kernel would be compiled again.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
#else
    const hn::Repartition<hwy::bfloat16_t, Floats> halves;
    return hn::Add(sum, hn::WidenMulPairwiseAdd(Floats(), hn::BitCast(halves, left),
                                                hn::BitCast(halves, right)));
#endif
  }
}

// With kRagged, a row of the right operand may end within its last vector.
template <Lane kLane, int kVectors, bool kRagged>
HWY_NOINLINE void MultiplyPanel(const Panel& shared) {
  const Panel panel = shared;
  const Floats d;
  const int64_t last_lanes = panel.out.columns - (kVectors - 1) * kLanes;
  for (int64_t first = 0; first < panel.out.rows; first += kBlockRows) {
    const float* left[kBlockRows];
    hn::Vec<Floats> sums[kBlockRows][kVectors];
#pragma GCC unroll 8
    for (int i = 0; i < kBlockRows; ++i) {
      // A short block computes its last row again, and stores it once.
      const int64_t row = std::min(first + i, panel.out.rows - 1);
      left[i] = panel.left + row * panel.left_row_step;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[i][v] = hn::Zero(d);
        __builtin_prefetch(panel.out[row] + v * kLanes, 1);
      }
    }
    const float* right = panel.right;
    const int64_t end = panel.depth * panel.left_depth_step;
    for (int64_t at = 0; at != end; at += panel.left_depth_step, right += panel.right_stride) {
      hn::Vec<Floats> values[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        values[v] = kRagged && v == kVectors - 1 ? hn::LoadN(d, right + v * kLanes, last_lanes)
                                                 : hn::LoadU(d, right + v * kLanes);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kBlockRows; ++i) {
        const auto factor = hn::Set(d, left[i][at]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          sums[i][v] = AddProducts<kLane>(factor, values[v], sums[i][v]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kBlockRows; ++i) {
      if (first + i >= panel.out.rows) break;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        float* out = panel.out[first + i] + v * kLanes;
        const int64_t lanes = v == kVectors - 1 ? last_lanes : kLanes;
        const auto earlier = panel.add ? LoadLanes(d, out, lanes) : hn::Zero(d);
        StoreLanes(hn::MulAdd(sums[i][v], hn::Set(d, panel.scale), earlier), d, out, lanes);
      }
    }
  }
}

// Uses no more vectors than the panel's columns need.
template <Lane kLane, bool kRagged, int kVectors = kBlockVectors>
void MultiplyNarrowest(const Panel& panel) {
  if constexpr (kVectors > 1) {
    if (panel.out.columns <= (kVectors - 1) * kLanes) {
      return MultiplyNarrowest<kLane, kRagged, kVectors - 1>(panel);
    }
  }
  MultiplyPanel<kLane, kVectors, kRagged>(panel);
}

// Panel after panel, each padded with zeros to its full width.
void PackPanels(MatMulOperand right, float* packed) {
  const Matrix from = right.matrix;
  const int64_t depth = right.transposed ? from.columns : from.rows;
  const int64_t columns = right.transposed ? from.rows : from.columns;
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t first = 0; first < columns; first += kPanelColumns) {
      float* to = packed + first * depth + k * kPanelColumns;
      const int64_t count = std::min(kPanelColumns, columns - first);
      if (right.transposed) {
        for (int64_t i = 0; i < kPanelColumns; ++i) to[i] = i < count ? from[first + i][k] : 0;
      } else if (count == kPanelColumns) {
        hwy::CopyBytes<kPanelColumns * sizeof(float)>(from[k] + first, to);
      } else {
        for (int64_t i = 0; i < kPanelColumns; ++i) to[i] = i < count ? from[k][first + i] : 0;
      }
    }
  }
}

template <Lane kLane>
void MatMulRows(const MatMul& matmul, const float* packed, int64_t begin, int64_t end) {
  const Matrix out = matmul.out.Rows(begin, end - begin);
  const int64_t depth = matmul.left.columns;
  // A slice of a panel stays in the first-level cache while every row passes it.
  constexpr int64_t kFirstLevelFloats = 7168;  // 28 KiB of 32.
  constexpr int64_t kMostDepth = kFirstLevelFloats / kPanelColumns;
  const int64_t slices = (depth + kMostDepth - 1) / kMostDepth;
  for (int64_t slice = 0; slice < slices; ++slice) {
    const int64_t from = depth * slice / slices;
    const Matrix left =
        matmul.left.Rows(begin, out.rows).Columns(from, depth * (slice + 1) / slices - from);
    const float* right = packed + from * kPanelColumns;
    const bool add = matmul.add || slice > 0;
    if (kLane == Lane::kFloat && PaysToSkipZeros(left, out.columns)) {
      MultiplySparse({left, matmul.right, out, matmul.scale, add}, {right, depth * kPanelColumns});
      continue;
    }
    for (int64_t first = 0; first < out.columns; first += kPanelColumns) {
      MultiplyNarrowest<kLane, false>(
          {left.data, left.stride, 1, right + first * depth, kPanelColumns, left.columns,
           out.Columns(first, std::min(kPanelColumns, out.columns - first)), matmul.scale, add});
    }
  }
}

template <Lane kLane>
void SumOuterProductRows(const SumOuterProducts& sum, int64_t begin, int64_t end) {
  if (const Matrix left = sum.left.Rows(begin, end - begin);
      kLane == Lane::kFloat && PaysToSkipZeros(left, sum.out.columns)) {
    MultiplySparse({left, sum.right.Rows(begin, left.rows), sum.out, sum.scale});
    return;
  }
  for (int64_t first = 0; first < sum.out.columns; first += kPanelColumns) {
    const int64_t count = std::min(kPanelColumns, sum.out.columns - first);
    const Panel panel{sum.left[begin],
                      1,
                      sum.left.stride,
                      sum.right[begin] + first,
                      sum.right.stride,
                      end - begin,
                      sum.out.Columns(first, count),
                      sum.scale,
                      true};
    if (count % kLanes == 0) {
      MultiplyNarrowest<kLane, false>(panel);
    } else {
      MultiplyNarrowest<kLane, true>(panel);
    }
  }
}

void SumPlainRows(const SumRows& sum, int64_t begin, int64_t end) {
  const auto [in, out] = sum;
  const Floats d;
  for (int64_t column = 0; column < in.columns; column += kLanes) {
    const int64_t lanes = std::min(kLanes, in.columns - column);
    auto total = hn::Zero(d);
    for (int64_t row = begin; row < end; ++row) {
      total = hn::Add(total, LoadLanes(d, in[row] + column, lanes));
    }
    StoreLanes(hn::Add(total, LoadLanes(d, out.data + column, lanes)), d, out.data + column, lanes);
  }
}

}  // namespace
}  // namespace cleave::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cleave {

HWY_EXPORT(PackPanels);
HWY_EXPORT_T(MatMulFloats, MatMulRows<Lane::kFloat>);
HWY_EXPORT_T(MatMulPairs, MatMulRows<Lane::kBf16Pair>);
HWY_EXPORT_T(OuterProductFloats, SumOuterProductRows<Lane::kFloat>);
HWY_EXPORT_T(OuterProductPairs, SumOuterProductRows<Lane::kBf16Pair>);
HWY_EXPORT(SumPlainRows);

int64_t PackedSize(MatMulOperand right) {
  constexpr int64_t kWidestPanel = 64;
  const auto [data, rows, columns, stride] = right.matrix;
  const int64_t panels = ((right.transposed ? rows : columns) + kWidestPanel - 1) / kWidestPanel;
  return panels * kWidestPanel * (right.transposed ? columns : rows);
}

void Pack(MatMulOperand right, float* packed) { HWY_DYNAMIC_DISPATCH(PackPanels)(right, packed); }

void RunRows(const MatMul& matmul, const float* packed_right, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH_T(MatMulFloats)(matmul, packed_right, begin, end);
}
void RunRows(const SumOuterProducts& sum, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH_T(OuterProductFloats)(sum, begin, end);
}
void RunRows(const SumRows& sum, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(SumPlainRows)(sum, begin, end);
}

void MultiplyBf16Pairs(const MatMul& matmul, const float* packed_right) {
  HWY_DYNAMIC_DISPATCH_T(MatMulPairs)(matmul, packed_right, 0, matmul.rows());
}
void MultiplyBf16Pairs(const SumOuterProducts& sum) {
  HWY_DYNAMIC_DISPATCH_T(OuterProductPairs)(sum, 0, sum.rows());
}

}  // namespace cleave
#endif
