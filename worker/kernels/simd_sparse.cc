// Highway compiles this file once for each instruction set, and picks among them at run time.

#include "worker/kernels/simd_sparse.h"

#include <algorithm>
#include <vector>

#include "common/graph/divide_up.h"
#include "worker/kernels/simd_matmul.h"
#include "worker/kernels/simd_rows.h"
#include "worker/kernels/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/simd_sparse.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/aligned_allocator.h>
#include <hwy/highway.h>

#include "worker/kernels/simd_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace cleave::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Places = hn::RebindToSigned<Floats>;

constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int kPanelVectors = PanelVectors(kLanes);
constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
// A strip is the columns of the output whose sums are in registers together. It takes eight vectors
// to keep the multipliers busy, and a strip has up to two more rather than leave a narrow last one.
constexpr int kStripVectors = 8;
constexpr int kMostStripVectors = 10;
// A slice is the rows of the right operand whose strip stays in the first-level cache.
constexpr int64_t kSliceFloats = 6144;  // 24 KiB of 32.
constexpr int64_t kSliceDepth = kSliceFloats / (kStripVectors * kLanes);
// The rows of the left operand that are listed at a time.
constexpr int64_t kBlockRows = 256;

// Returns at least `count` values of a buffer that only grows.
template <typename T>
T* AtLeast(hwy::AlignedVector<T>& buffer, int64_t count) {
  if (std::ssize(buffer) < count) buffer.resize(count);
  return buffer.data();
}

// A matrix in CSR form, with a list for each row of each slice of its columns.
struct Nonzeros {
  void List(Matrix matrix) {
    slices = DivideUp(matrix.columns, kSliceDepth);
    const int64_t most = matrix.rows * matrix.columns + kLanes;
    float* const own_values = AtLeast(values, most);
    int32_t* const own_places = AtLeast(places, most);
    int32_t* offset = AtLeast(offsets, slices * matrix.rows + 1);
    const Floats d;
    const auto step = hn::Set(Places(), kLanes * kPanelColumns);
    const auto lane_places = hn::Mul(hn::Iota(Places(), 0), hn::Set(Places(), kPanelColumns));
    const int64_t depth = DivideUp(DivideUp(matrix.columns, slices), kLanes) * kLanes;
    int64_t count = *offset = 0;
    for (int64_t first = 0; first < slices * depth; first += depth) {
      const int64_t end = std::min(first + depth, matrix.columns);
      for (int64_t row = 0; row < matrix.rows; ++row) {
        auto place = hn::Add(lane_places, hn::Set(Places(), first * kPanelColumns));
        for (int64_t column = first; column < end; column += kLanes) {
          const auto value = LoadLanes(d, matrix[row] + column, std::min(kLanes, end - column));
          const auto kept = hn::Not(hn::Eq(value, hn::Zero(d)));  // A NaN is kept.
          // Not CompressStore, whose AVX-512 instruction is slow on Zen 4 and Sapphire Rapids.
          hn::StoreU(hn::Compress(place, hn::RebindMask(Places(), kept)), Places(),
                     own_places + count);
          hn::StoreU(hn::Compress(value, kept), d, own_values + count);
          count += static_cast<int64_t>(hn::CountTrue(d, kept));
          place = hn::Add(place, step);
        }
        *++offset = static_cast<int32_t>(count);
      }
    }
  }

  int64_t slices = 0;
  hwy::AlignedVector<float> values;
  hwy::AlignedVector<int32_t> places;   // Where in a panel is the row that each value multiplies.
  hwy::AlignedVector<int32_t> offsets;  // By slice, and then by row.
};

// Each thread has its own, which a product of weights that fit in the cache keeps under 2 MiB.
struct Scratch {
  Nonzeros nonzeros;
  hwy::AlignedVector<float> partial_sums, transposed, packed;
};

Scratch& OwnScratch() {
  thread_local Scratch scratch;
  return scratch;
}

struct Strip {
  const Nonzeros& left;
  PackedPanels right;
  float* partial_sums;  // What each row carries from one slice to the next.
  Matrix out;
  float scale;
  bool add;
};

template <int kVectors>
HWY_NOINLINE void MultiplySlice(const Strip& shared, int64_t slice) {
  const Strip strip = shared;
  const Floats d;
  const float* values = strip.left.values.data();
  const int32_t* places = strip.left.places.data();
  const int32_t* offsets = strip.left.offsets.data() + slice * strip.out.rows;
  const bool is_last = slice == strip.left.slices - 1;
  const int64_t last_lanes = strip.out.columns - (kVectors - 1) * kLanes;
  const float* panels[(kVectors + kPanelVectors - 1) / kPanelVectors];
  for (int64_t i = 0; const float*& panel : panels) {
    panel = strip.right.data + i++ * strip.right.stride;
    asm("" : "+r"(panel));  // Or the compiler adds up the strides again for every nonzero.
  }
  for (int64_t row = 0; row < strip.out.rows; ++row) {
    float* partial = strip.partial_sums + row * kVectors * kLanes;
    hn::Vec<Floats> sums[kVectors];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = slice == 0 ? hn::Zero(d) : hn::Load(d, partial + v * kLanes);
      if (is_last && v * kLanes % kFloatsPerLine == 0)
        __builtin_prefetch(strip.out[row] + v * kLanes, 1);
    }
    for (int64_t i = offsets[row], end = offsets[row + 1]; i < end; ++i) {
      const auto factor = hn::Set(d, values[i]);
      const int64_t place = places[i];
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        const float* at = panels[v / kPanelVectors] + place + v % kPanelVectors * kLanes;
        sums[v] = hn::MulAdd(factor, hn::LoadU(d, at), sums[v]);
      }
    }
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      if (!is_last) {
        hn::Store(sums[v], d, partial + v * kLanes);
        continue;
      }
      float* out = strip.out[row] + v * kLanes;
      const int64_t lanes = v == kVectors - 1 ? last_lanes : kLanes;
      const auto earlier = strip.add ? LoadLanes(d, out, lanes) : hn::Zero(d);
      StoreLanes(hn::MulAdd(sums[v], hn::Set(d, strip.scale), earlier), d, out, lanes);
    }
  }
}

// Uses no more vectors than the strip's columns need.
template <int kVectors = kMostStripVectors>
void MultiplyStrip(const Strip& strip) {
  if constexpr (kVectors > 1) {
    if (strip.out.columns <= (kVectors - 1) * kLanes) return MultiplyStrip<kVectors - 1>(strip);
  }
  for (int64_t slice = 0; slice < strip.left.slices; ++slice) MultiplySlice<kVectors>(strip, slice);
}

void SparseMatMul(const MatMul& matmul, PackedPanels right) {
  Scratch& scratch = OwnScratch();
  float* partial_sums = AtLeast(scratch.partial_sums, kBlockRows * kMostStripVectors * kLanes);
  for (int64_t row = 0; row < matmul.rows(); row += kBlockRows) {
    const Matrix out = matmul.out.Rows(row, std::min(kBlockRows, matmul.rows() - row));
    scratch.nonzeros.List(matmul.left.Rows(row, out.rows));
    for (int64_t first = 0, count = 0; first < out.columns; first += count) {
      count = out.columns - first;
      if (count > kMostStripVectors * kLanes) count = kStripVectors * kLanes;
      MultiplyStrip({scratch.nonzeros,
                     {right.data + first / kPanelColumns * right.stride, right.stride},
                     partial_sums,
                     out.Columns(first, count),
                     matmul.scale,
                     matmul.add});
    }
  }
}

void TransposeFourByFour(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const hn::FixedTag<float, 4> d;
  const auto row = [&](int i) HWY_ATTR { return hn::LoadU(d, from + i * from_stride); };
  const auto low_even = hn::InterleaveLower(d, row(0), row(2));
  const auto low_odd = hn::InterleaveLower(d, row(1), row(3));
  const auto high_even = hn::InterleaveUpper(d, row(0), row(2));
  const auto high_odd = hn::InterleaveUpper(d, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * to_stride);
}

void Transpose(Matrix from, Matrix to) {
  const int64_t whole_rows = from.rows / 4 * 4;
  const int64_t whole_columns = from.columns / 4 * 4;
  for (int64_t row = 0; row < whole_rows; row += 4) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      TransposeFourByFour(from[row] + column, from.stride, to[column] + row, to.stride);
    }
  }
  for (int64_t row = 0; row < from.rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < from.columns; ++column) {
      to[column][row] = from[row][column];
    }
  }
}

// As a MatMul of the transposed left operand. The right one is packed because, at a stride of a
// power of two, its rows would compete for a few of the cache's sets.
void SparseOuterProducts(const SumOuterProducts& sum) {
  Scratch& scratch = OwnScratch();
  const int64_t depth = sum.rows();
  float* packed = AtLeast(scratch.packed, PackedSize(sum.right));
  Pack(sum.right, packed);
  float* transposed = AtLeast(scratch.transposed, kBlockRows * depth);
  for (int64_t first = 0; first < sum.out.rows; first += kBlockRows) {
    const Matrix left{transposed, std::min(kBlockRows, sum.out.rows - first), depth, depth};
    Transpose(sum.left.Columns(first, left.rows), left);
    SparseMatMul({left, sum.right, sum.out.Rows(first, left.rows), sum.scale, /*add=*/true},
                 {packed, depth * kPanelColumns});
  }
}

bool SkippingPays(Matrix left, int64_t out_columns) {
  // Times for one element of `left`, in dense multiplications of a vector.
  constexpr double kListing = 3;
  constexpr double kStoring = 0.15;  // For each vector of the output.
  constexpr double kNonzero = 1.25;  // The same. A narrow strip is no faster than a whole one.
  constexpr int64_t kSampledRows = 3;
  constexpr int64_t kLeastDepth = 24;  // With less, starting and storing the sums take too long.
  const auto vectors = static_cast<double>(DivideUp(out_columns, kLanes));
  const double most_density =
      (vectors * (1 - kStoring) - kListing) / (kNonzero * std::max<double>(vectors, kStripVectors));
  if (most_density <= 0 || std::min(left.rows, left.columns) < kLeastDepth) return false;
  int64_t zeros = 0;
  for (int64_t i = 0; i < kSampledRows; ++i) {
    const float* row = left[i * left.rows / kSampledRows];
    zeros += std::count(row, row + left.columns, 0.0F);
  }
  return 1 - static_cast<double>(zeros) / (kSampledRows * left.columns) < most_density;
}

}  // namespace
}  // namespace cleave::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cleave {

HWY_EXPORT(SkippingPays);
HWY_EXPORT(SparseMatMul);
HWY_EXPORT(SparseOuterProducts);

bool PaysToSkipZeros(Matrix left, int64_t out_columns) {
  return HWY_DYNAMIC_DISPATCH(SkippingPays)(left, out_columns);
}
void MultiplySparse(const MatMul& matmul, PackedPanels right) {
  HWY_DYNAMIC_DISPATCH(SparseMatMul)(matmul, right);
}
void MultiplySparse(const SumOuterProducts& sum) { HWY_DYNAMIC_DISPATCH(SparseOuterProducts)(sum); }

}  // namespace cleave
#endif
