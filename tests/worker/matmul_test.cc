// GEMMs and fused operations, against plain loops in double precision.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "tests/worker/kernel_fixture.h"
#include "worker/kernels/cpu_kernels.h"
#include "worker/kernels/simd_bf16.h"
#include "worker/kernels/simd_sparse.h"

namespace cleave {
namespace {

std::vector<float> MostlyZero(int64_t count, std::mt19937& random) {
  std::vector<float> values = RandomValues(count, random());
  for (float& value : values) value = random() % 8 == 0 ? value : 0;
  return values;
}

class MatMulTest : public KernelTest {
 protected:
  void RunFused(const FusedOperations& operations, int threads = 2) {
    if (!device_->processor().capabilities().is_host) return device_->RunFused(operations);
    Array<float> scratch(stream_);
    RunOnCpu(operations, threads, scratch);
  }

  // `earlier` plus scale * left * right.
  Values Plain(MatMulOperand left, MatMulOperand right, double scale, Values earlier) {
    const auto reader = [this](MatMulOperand factor) {
      return [factor, values = Read(factor.matrix)](int64_t row, int64_t column) {
        if (factor.transposed) std::swap(row, column);
        return values[row * factor.matrix.columns + column];
      };
    };
    const auto left_at = reader(left);
    const auto right_at = reader(right);
    const int64_t depth = left.transposed ? left.matrix.rows : left.matrix.columns;
    const int64_t columns = right.transposed ? right.matrix.rows : right.matrix.columns;
    for (int64_t i = 0; i < std::ssize(earlier); ++i) {
      for (int64_t k = 0; k < depth; ++k) {
        earlier[i] += scale * left_at(i / columns, k) * right_at(k, i % columns);
      }
    }
    return earlier;
  }

  // Lies between other columns, which must stay as they are.
  Matrix Inset(int64_t rows, int64_t columns) {
    return Random(rows, columns + 3).Columns(1, columns);
  }
  Values Margin(Matrix inset) {
    return Read({inset.data + inset.columns, inset.rows, 2, inset.stride});
  }
};

TEST_P(MatMulTest, MatchPlainLoopsAtRandomShapes) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    const int64_t rows = 1 + random() % (round % 8 == 0 ? 900 : 20);
    const int64_t depth = 1 + random() % 30;
    const int64_t columns = round < 5 ? size_t{16} * (round + 1) : 1 + random() % 140;
    SCOPED_TRACE(testing::Message() << rows << " by " << depth << " by " << columns);
    const Matrix left = Inset(rows, depth);
    const MatMulOperand right =
        round % 2 == 0 ? Inset(depth, columns) : Transposed(Inset(columns, depth));
    const Matrix out = Inset(rows, columns);
    const bool add = round % 3 == 0;
    Values margin = Margin(out);
    Values expected = Plain(left, right, 0.5, add ? Read(out) : Values(rows * columns));
    RunFused({MatMul{left, right, out, 0.5, add}});
    ExpectNear(Read(out), expected);
    EXPECT_EQ(Margin(out), margin);

    const Matrix sum = Inset(depth, columns);
    const Matrix totals = Random(1, columns);
    margin = Margin(sum);
    expected = Plain(Transposed(left), out, 0.25, Read(sum));
    const Values expected_totals =
        Plain(Make(1, rows, std::vector<float>(rows, 1)), out, 1, Read(totals));
    RunFused({SumOuterProducts{left, out, sum, 0.25}, SumRows{out, totals}});
    ExpectNear(Read(sum), expected);
    ExpectNear(Read(totals), expected_totals);
    EXPECT_EQ(Margin(sum), margin);
  }
}

TEST_P(MatMulTest, MatchPlainLoopsWhenMostlyZero) {
  std::mt19937 random(2);
  for (int round = 0; round < 12; ++round) {
    const int64_t rows = 30 + random() % 200;
    const int64_t depth = 24 + random() % 500;
    const int64_t columns = 60 + random() % 150;
    SCOPED_TRACE(testing::Message() << rows << " by " << depth << " by " << columns);
    const Matrix left = Make(rows, depth, MostlyZero(rows * depth, random));
    const Matrix right = Inset(depth, columns);
    const Matrix out = Inset(rows, columns);
    const bool add = round % 2 == 0;
    Values margin = Margin(out);
    Values expected = Plain(left, right, 0.5, add ? Read(out) : Values(rows * columns));
    RunFused({MatMul{left, right, out, 0.5, add}});
    ExpectNear(Read(out), expected);
    EXPECT_EQ(Margin(out), margin);

    margin = Margin(right);
    expected = Plain(Transposed(left), out, 0.25, Read(right));
    RunFused({SumOuterProducts{left, out, right, 0.25}});
    ExpectNear(Read(right), expected);
    EXPECT_EQ(Margin(right), margin);
  }
}

TEST_P(MatMulTest, InBf16TheyArePlainLoopsOverRoundedOperands) {
  if (!device_->processor().capabilities().is_host) GTEST_SKIP() << "is for a CPU's kernels";
  if (GetParam() == "widest" && !HasFastBf16()) GTEST_SKIP() << "needs AVX-512's bfloat16";
  const auto rounded = [&](Matrix matrix) {
    std::vector<float> values;
    for (const double value : Read(matrix)) {
      // Eight significant bits, with ties to even.
      int exponent = 0;
      const double fraction = std::frexp(value, &exponent);
      values.push_back(
          static_cast<float>(std::ldexp(std::nearbyint(fraction * 256), exponent - 8)));
    }
    return Make(matrix.rows, matrix.columns, values);
  };
  Array<float> scratch(stream_);
  const auto run = [&](const Operation& operation) { RunOnCpu({&operation, 1}, 2, scratch, true); };
  std::mt19937 random(4);
  for (int round = 0; round < 24; ++round) {
    const int64_t rows = 1 + random() % (round % 8 == 0 ? 500 : 20);
    const int64_t depth = 1 + random() % (round % 4 == 1 ? 1000 : 40);
    const int64_t columns = 1 + random() % 140;
    SCOPED_TRACE(testing::Message() << rows << " by " << depth << " by " << columns);
    const Matrix left = Inset(rows, depth);
    const MatMulOperand right =
        round % 3 == 0 ? Inset(depth, columns) : Transposed(Inset(columns, depth));
    MatMulOperand rounded_right = right;
    rounded_right.matrix = rounded(right.matrix);
    const Matrix out = Inset(rows, columns);
    const Values margin = Margin(out);
    Values expected = Plain(rounded(left), rounded_right, 0.5, Read(out));
    run(MatMul{left, right, out, 0.5, /*add=*/true});
    ExpectNear(Read(out), expected);
    EXPECT_EQ(Margin(out), margin);

    const Matrix sum = Inset(depth, columns);
    expected = Plain(Transposed(rounded(left)), rounded(out), 0.25, Read(sum));
    run(SumOuterProducts{left, out, sum, 0.25});
    ExpectNear(Read(sum), expected);

    run(MatMul{.left = left, .right = right, .out = out, .exact = true});
    ExpectNear(Read(out), Plain(left, right, 1, Values(rows * columns)));
  }
  const Matrix out = Random(1, 1);
  run(MatMul{Make(1, 2, {1, std::bit_cast<float>(0xffffffffU)}), Make(2, 1, {1, 1}), out});
  EXPECT_TRUE(std::isnan(Read(out).front()));
}

// Which kernel a row gets depends on the others in its tile, and so on the layout.
TEST_P(MatMulTest, SkippingZerosChangesNoBitAndKeepsANan) {
  if (!device_->processor().capabilities().is_host) GTEST_SKIP() << "only a CPU skips zeros";
  constexpr int64_t kRows = 90;
  constexpr int64_t kDepth = 500;
  std::mt19937 random(3);
  std::vector<float> values = MostlyZero(kRows * kDepth, random);
  values.back() = NAN;
  const Matrix left = Make(kRows, kDepth, values);
  const Matrix right = Random(kDepth, 200);
  ASSERT_TRUE(PaysToSkipZeros(left, right.columns));
  ASSERT_FALSE(PaysToSkipZeros(left.Rows(0, 1), right.columns));
  const Matrix together = Random(kRows, right.columns);
  const Matrix alone = Random(kRows, right.columns);
  RunFused({MatMul{left, right, together}});
  for (int64_t row = 0; row < kRows; ++row) {
    RunFused({MatMul{left.Rows(row, 1), right, alone.Rows(row, 1)}});
  }
  EXPECT_EQ(Read(together.Rows(0, kRows - 1)), Read(alone.Rows(0, kRows - 1)));
  for (const double value : Read(together.Rows(kRows - 1, 1))) EXPECT_TRUE(std::isnan(value));
}

TEST_P(MatMulTest, FusingOperationsChangesNoBit) {
  const TestEdges edges(stream_, /*destinations=*/2000, /*sources=*/2500);
  const Matrix in = Random(2500, 21);
  const Matrix weights = Random(21, 9);
  const Matrix extra = Random(700, 9);
  const auto run = [&](bool fused) {
    const Matrix sums = Random(2000, 21);
    const Matrix out = Random(2000, 9);
    const Matrix gradient = Random(9, 21, 0);
    const std::vector<Operation> operations = {
        Aggregate{edges.view(), {}, SourceRows::Of(in), sums}, MatMul{sums, weights, out},
        AddRows{extra, nullptr, out}, SumOuterProducts{out, sums, gradient}, Fill{7, sums}};
    if (fused) RunFused(operations, 3);
    for (size_t i = 0; !fused && i < operations.size(); ++i) RunFused({operations[i]}, 3);
    return std::array{Read(sums), Read(out), Read(gradient)};
  };
  EXPECT_EQ(run(true), run(false));
}

// A GPU does both in one kernel.
TEST_P(MatMulTest, AnActivationsGradientIsSummedForTheBias) {
  for (const int64_t rows : {1, 17, 20000}) {
    const Matrix output = Inset(rows, 5);
    const Matrix gradient = Random(rows, 5, /*range=*/0.01);
    const Matrix total = Random(1, 5);
    Values expected = Read(gradient);
    Values expected_total = Read(total);
    for (size_t i = 0; const double value : Read(output)) {
      expected_total[i % 5] += expected[i] *= value > 0 ? 2 : 0;
      ++i;
    }
    RunFused({ActivateBackward{Dropout::Of(0.5), output, gradient}, SumRows{gradient, total}});
    EXPECT_EQ(Read(gradient), expected);
    ExpectNear(Read(total), expected_total);
  }
}

TEST_P(MatMulTest, NoRowsAddNothing) {
  const Matrix sum = Make(1, 2, {3, 4});
  RunFused({SumOuterProducts{Random(0, 1), Random(0, 2), sum}, SumRows{Random(0, 2), sum}});
  EXPECT_EQ(Read(sum), (Values{3, 4}));
}

INSTANTIATE_TEST_SUITE_P(, MatMulTest,
                         testing::Values("widest", "avx2", "sse2", "simulated", "gpu", "sycl"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
