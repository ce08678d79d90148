// Highway compiles this file once for each instruction set, and picks among them at run time.

#include "worker/kernels/simd_bf16.h"

#include <algorithm>

#include "common/graph/divide_up.h"
#include "worker/kernels/simd_matmul.h"
#include "worker/kernels/simd_rows.h"
#include "worker/kernels/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/simd_bf16.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/aligned_allocator.h>
#include <hwy/highway.h>

#include "worker/kernels/simd_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace cleave::HWY_NAMESPACE {
namespace {

// Writes `count` words of two bfloat16. `high` has only `high_count` values, and then zeros.
void PairValues(const float* low, const float* high, int64_t count, int64_t high_count,
                float* out) {
  const hn::ScalableTag<float> d;
  const hn::RebindToUnsigned<decltype(d)> words;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  // As GatherBf16Rows::Round, but into a word's upper half.
  const auto rounded = [&](const float* values, int64_t available) HWY_ATTR {
    const auto value = LoadLanes(d, values, std::clamp<int64_t>(available, 0, lanes));
    const auto bits = hn::BitCast(words, value);
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto nearest = hn::Add(hn::Add(bits, is_odd), hn::Set(words, 0x7fff));
    return hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value)), hn::BitCast(words, hn::NaN(d)),
                          nearest);
  };
  for (int64_t at = 0; at < count; at += lanes) {
    const auto pair =
        hn::Or(hn::ShiftRight<16>(rounded(low + at, count - at)),
               hn::And(rounded(high + at, high_count - at), hn::Set(words, 0xffff0000)));
    hn::StoreU(hn::BitCast(d, pair), d, out + at);
  }
}

}  // namespace
}  // namespace cleave::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cleave {

HWY_EXPORT(PairValues);

namespace {

// One operand's words. Each thread reuses its own.
class Bf16Pairs {
 public:
  // Each halves the depth, which runs down the rows or along the columns.
  Matrix OfRows(Matrix from) {
    const Matrix pairs = Shaped(DivideUp(from.rows, 2), from.columns);
    for (int64_t row = 0; row < pairs.rows; ++row) {
      const bool has_high = row + pairs.rows < from.rows;
      HWY_DYNAMIC_DISPATCH(PairValues)(from[row], from[has_high ? row + pairs.rows : row],
                                       from.columns, has_high ? from.columns : 0, pairs[row]);
    }
    return pairs;
  }

  Matrix OfColumns(Matrix from) {
    const Matrix pairs = Shaped(from.rows, DivideUp(from.columns, 2));
    for (int64_t row = 0; row < pairs.rows; ++row) {
      HWY_DYNAMIC_DISPATCH(PairValues)(from[row], from[row] + pairs.columns, pairs.columns,
                                       from.columns - pairs.columns, pairs[row]);
    }
    return pairs;
  }

 private:
  // A row takes whole vectors, and an odd number of cache lines so that rows use all of the sets.
  Matrix Shaped(int64_t rows, int64_t columns) {
    const int64_t stride = (DivideUp(columns, kFloatsPerLine) | 1) * kFloatsPerLine;
    if (std::ssize(words_) < rows * stride) words_.resize(rows * stride);
    return {words_.data(), rows, columns, stride};
  }

  hwy::AlignedVector<float> words_;
};

thread_local Bf16Pairs left_pairs, right_pairs;

}  // namespace

// Intel's CPUs have the instruction too, but its speed has not been measured on them.
bool HasFastBf16() { return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"); }

void PackInBf16(MatMulOperand right, float* packed) {
  Pack(right.transposed ? Transposed(right_pairs.OfColumns(right.matrix))
                        : right_pairs.OfRows(right.matrix),
       packed);
}

void RunRowsInBf16(const MatMul& matmul, const float* packed_right, int64_t begin, int64_t end) {
  MatMul paired = matmul;
  paired.left = left_pairs.OfColumns(matmul.left.Rows(begin, end - begin));
  paired.out = matmul.out.Rows(begin, end - begin);
  MultiplyBf16Pairs(paired, packed_right);
}

void RunRowsInBf16(const SumOuterProducts& sum, int64_t begin, int64_t end) {
  MultiplyBf16Pairs({left_pairs.OfRows(sum.left.Rows(begin, end - begin)),
                     right_pairs.OfRows(sum.right.Rows(begin, end - begin)), sum.out, sum.scale});
}

}  // namespace cleave
#endif
