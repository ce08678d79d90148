// Each kernel against a plain reference in double precision. Backward kernels are compared with
// central differences of the forward reference.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "tests/worker/kernel_fixture.h"

namespace cleave {
namespace {

// Below, at and above each vector width, and past the unrolled loop.
constexpr int64_t kWidths[] = {1, 5, 16, 37, 83};

// Without weights, the mean.
Values PlainAggregate(const Lists& sources, const Values& rows, const Values& weights,
                      int64_t heads, int64_t width) {
  Values out(sources.size() * heads * width);
  int64_t edge = 0;
  for (size_t to = 0; to < sources.size(); ++to) {
    for (const int64_t from : sources[to]) {
      for (int64_t head = 0; head < heads; ++head) {
        const double weight =
            weights.empty() ? 1.0 / sources[to].size() : weights[edge * heads + head];
        for (int64_t i = 0; i < width; ++i) {
          out[(to * heads + head) * width + i] += weight * rows[from * width + i];
        }
      }
      ++edge;
    }
  }
  return out;
}

Values PlainAttention(const Lists& sources, const Values& scores, int64_t heads) {
  Values out;
  for (size_t to = 0; to < sources.size(); ++to) {
    const size_t first = out.size();
    Values totals(heads);
    for (const int64_t from : sources[to]) {
      for (int64_t head = 0; head < heads; ++head) {
        const double sum = scores[2 * from * heads + head] + scores[(2 * to + 1) * heads + head];
        totals[head] += out.emplace_back(std::exp(std::max(sum, 0.2 * sum)));
      }
    }
    for (size_t i = first; i < out.size(); ++i) out[i] /= totals[i % heads];
  }
  return out;
}

TEST_P(KernelTest, AggregateAndItsGradients) {
  const TestEdges edges(stream_, /*destinations=*/9, /*sources=*/40);
  for (const int64_t width : kWidths) {
    for (const int64_t weights_per_edge : {0, 1, 3}) {
      SCOPED_TRACE(testing::Message() << width << " wide, " << weights_per_edge << " weights");
      const int64_t heads = std::max(weights_per_edge, int64_t{1});
      const Matrix rows = Random(40, width);
      const Matrix weights = Random(edges.count(), weights_per_edge);
      const Matrix out = Random(9, heads * width);
      Run(Aggregate{edges.view(), {weights.data, heads}, SourceRows::Of(rows), out});
      const Values row_values = Read(rows);
      const Values weight_values = Read(weights);
      const auto by_rows = [&](const Values& at) {
        return PlainAggregate(edges.lists, at, weight_values, heads, width);
      };
      ExpectNear(Read(out), by_rows(row_values));

      const Matrix upstream = Random(9, heads * width);
      const Matrix rows_gradient = Random(40, width);
      Run(AggregateBackward{edges.view(), {weights.data, heads}, upstream, rows_gradient});
      ExpectGradient(Read(rows_gradient), by_rows, row_values, Read(upstream));
      if (weights_per_edge == 0) continue;

      const Matrix weights_gradient = Random(edges.count(), heads);
      Run(EdgeDot{edges.view(), SourceRows::Of(rows), upstream, weights_gradient});
      ExpectGradient(
          Read(weights_gradient),
          [&](const Values& at) {
            return PlainAggregate(edges.lists, row_values, at, heads, width);
          },
          weight_values, Read(upstream));
    }
  }
}

TEST_P(KernelTest, AggregateReadsFeaturesInPlaceAndWritesOnlyItsColumns) {
  const TestEdges edges(stream_, /*destinations=*/1500, /*sources=*/2000);
  std::vector<int32_t> index(1600);
  for (int32_t i = 0; i < 1600; ++i) index[i] = i * 7 % 3000;
  // Only the last is aligned for float4.
  for (const auto& [first, width] : {std::pair(4, 19), {1, 20}, {4, 20}}) {
    const Matrix features = Random(3000, width);
    const Matrix remote = Random(400, width);
    const SourceRows from{features.data, Upload(index), 1600, remote.data, width};
    const Matrix wide = Random(1500, 28);
    const Matrix after = wide.Columns(first + width, 28 - first - width);
    const Values beside = Read(after);
    Run(Aggregate{edges.view(), {}, from, wide.Columns(first, width)});

    Values rows;
    const Values all = Read(features);
    for (const int32_t row : index)
      std::copy_n(&all[int64_t{row} * width], width, std::back_inserter(rows));
    Append(rows, Read(remote));
    ExpectNear(Read(wide.Columns(first, width)), PlainAggregate(edges.lists, rows, {}, 1, width));
    EXPECT_EQ(Read(after), beside);

    const Matrix gathered = Random(2000, width);
    Run(GatherRows{from, nullptr, 0, gathered});
    EXPECT_EQ(Read(gathered), rows);
  }
}

TEST_P(KernelTest, AggregateFollowsOffsetsPastTwoToThe32) {
  constexpr int64_t kFirst = (int64_t{1} << 32) + 1;
  // As if that many edges came before these, which nothing reads.
  const Edges edges{Upload(std::vector{kFirst, kFirst + 2}),
                    Upload(std::vector{2, 0}) - kFirst,
                    nullptr,
                    nullptr,
                    nullptr,
                    /*count=*/2};
  const Matrix out = Random(1, 1);
  Run(Aggregate{
      edges, {Make(1, 2, {10, 1}).data - kFirst}, SourceRows::Of(Make(3, 1, {1, 2, 3})), out});
  EXPECT_EQ(Read(out), Values{31});
}

TEST_P(KernelTest, GatherAndAddRowsFollowAList) {
  const Matrix rows = Make(3, 2, {1, 2, 3, 4, 5, 6});
  const int32_t* list = Upload(std::vector<int32_t>{2, 0});
  const Matrix out = Random(2, 2);
  Run(GatherRows{SourceRows::Of(rows), list, 0, out});
  EXPECT_EQ(Read(out), (Values{5, 6, 1, 2}));
  Run(GatherRows{SourceRows::Of(rows), nullptr, 1, out});
  EXPECT_EQ(Read(out), (Values{3, 4, 5, 6}));
  Run(AddRows{out, list, rows});
  EXPECT_EQ(Read(rows), (Values{6, 8, 3, 4, 8, 10}));
  Run(AddRows{out, nullptr, rows});
  EXPECT_EQ(Read(rows), (Values{9, 12, 8, 10, 8, 10}));
  Run(AddBias{Make(1, 2, {10, -1}).data, out});
  EXPECT_EQ(Read(out), (Values{13, 3, 15, 5}));
}

TEST_P(KernelTest, RowsAreRoundedToTheNearestBfloat16) {
  // From 256 on, bfloat16 has only the even integers.
  const Matrix rows = Make(2, 3, {257, 259, -257.5F, INFINITY, 0.375F, NAN});
  const Matrix words = Random(2, Bf16Words(3));
  const Matrix out = Random(2, 3);
  Run(GatherBf16Rows{SourceRows::Of(rows), Upload(std::vector<int32_t>{1, 0}), words});
  Run(WidenBf16Rows{words, out});
  Values values = Read(out);
  EXPECT_TRUE(std::isnan(std::exchange(values[2], 0)));
  EXPECT_EQ(values, (Values{INFINITY, 0.375, 0, 256, 260, -258}));
}

TEST_P(KernelTest, EdgeSoftmaxAndItsGradient) {
  const TestEdges edges(stream_, /*destinations=*/12, /*sources=*/40);
  // At 100, an exponential overflows a float unless the largest score is taken off first.
  for (const float range : {1.0F, 100.0F}) {
    constexpr int64_t kHeads = 3;
    const Matrix scores = Random(40, 2 * kHeads, range);
    const Matrix attention = Random(edges.count(), kHeads);
    const auto plain = [&](const Values& at) { return PlainAttention(edges.lists, at, kHeads); };
    Run(EdgeSoftmax{edges.view(), 12, {scores}, attention});
    ExpectNear(Read(attention), plain(Read(scores)));

    const Matrix gradient = Random(edges.count(), kHeads);
    const Values upstream = Read(gradient);
    const Matrix scores_gradient = Random(40, 2 * kHeads);
    Run(EdgeSoftmaxBackward{edges.view(), 12, {scores}, attention, gradient});
    Run(SumEdgeEnds{edges.view(), 12, gradient, scores_gradient});
    ExpectGradient(Read(scores_gradient), plain, Read(scores), upstream);
  }
}

TEST_P(KernelTest, ActivateAndItsGradient) {
  const KeyedRandom random(3, Purpose::kDropout);
  const std::vector<int64_t> ids = {7, 0, int64_t{1} << 40, 7};
  for (const int64_t width : kWidths) {
    for (const double dropout : {0.0, 0.3}) {
      const Matrix values = Random(4, width);
      const Matrix bias = Random(1, width);
      const auto plain = [&, bias_values = Read(bias)](Values at) {
        for (int64_t i = 0; i < std::ssize(at); ++i) {
          const bool kept = random.With(ids[i / width]).Bits(i % width) / 0x1p32 >= dropout;
          at[i] = kept ? std::max(0.0, at[i] + bias_values[i % width]) / (1 - dropout) : 0;
        }
        return at;
      };
      const Values input = Read(values);
      Run(Activate{bias.data, Dropout::Of(dropout), random, Upload(ids), values});
      ExpectNear(Read(values), plain(input));

      const Matrix gradient = Random(4, width);
      const Values upstream = Read(gradient);
      Run(ActivateBackward{Dropout::Of(dropout), values, gradient});
      ExpectGradient(Read(gradient), plain, input, upstream);
    }
  }
}

TEST_P(KernelTest, DropoutKeepsItsShareOfEachRowAndColumn) {
  constexpr int64_t kSide = 400;
  std::vector<int64_t> ids(kSide);
  std::iota(ids.begin(), ids.end(), 0);
  const Matrix values = Make(kSide, kSide, std::vector<float>(kSide * kSide, 1));
  Run(Activate{Random(1, kSide, 0).data, Dropout::Of(0.25), KeyedRandom(0, Purpose::kDropout),
               Upload(ids), values});
  const Values out = Read(values);
  Values means(2 * kSide);
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    means[i / kSide] += out[i] / kSide;
    means[kSide + i % kSide] += out[i] / kSide;
  }
  // Five standard deviations.
  EXPECT_THAT(means, testing::Each(testing::DoubleNear(1, 0.145)));
  EXPECT_NEAR(std::ranges::count(out, 0.0), 40000, 870);
}

TEST_P(KernelTest, ActivateLetsANanThrough) {
  const Matrix values = Make(1, 1, {std::numeric_limits<float>::quiet_NaN()});
  Run(Activate{Random(1, 1).data, Dropout::Of(0), KeyedRandom(0, Purpose::kDropout),
               Upload(std::vector<int64_t>{0}), values});
  EXPECT_TRUE(std::isnan(Read(values)[0]));
}

TEST_P(KernelTest, CrossEntropyAndItsGradient) {
  const std::vector<int32_t> labels = {4, -1, 0, 2};
  const std::vector<int32_t> rows = {3, 0, 2};
  const auto plain = [&](const Values& logits) {
    Values losses(3);
    for (size_t target = 0; target < 3; ++target) {
      double total = 0;
      for (size_t i = 0; i < 5; ++i) total += std::exp(logits[target * 5 + i]);
      losses[target] = -std::log(std::exp(logits[target * 5 + labels[rows[target]]]) / total) / 8;
    }
    return losses;
  };
  for (const float range : {1.0F, 200.0F}) {
    const Matrix logits = Random(3, 5, range);
    const Matrix losses = Random(3, 1);
    const Matrix gradient = Random(3, 5);
    Run(CrossEntropy{logits, Upload(labels), Upload(rows), 0.125F, losses.data, gradient});
    ExpectNear(Read(losses), plain(Read(logits)));
    ExpectGradient(Read(gradient), plain, Read(logits), {1, 1, 1});
  }
}

TEST_P(KernelTest, GradeTakesTheFirstOfTheLargestLogits) {
  const Matrix logits = Make(3, 2, {1, 1, 0, 3, -std::numeric_limits<float>::infinity(), 0});
  Array<GradePredictions::Outcome> outcomes(stream_);
  Run(GradePredictions{logits, Upload(std::vector{1, 0, 0}),
                       Upload(std::vector{Split::kTest, Split::kValidation, Split::kNone}),
                       Upload(std::vector{1, 2, 0}), outcomes.Resize(3)});
  using testing::FieldsAre;
  EXPECT_THAT(outcomes.ToHost(),
              testing::ElementsAre(FieldsAre(Split::kValidation, true, 0, 0, 0),
                                   FieldsAre(Split::kNone, true, 0, 1, 3),
                                   FieldsAre(Split::kTest, false, 1, 1, INFINITY)));
}

TEST_P(KernelTest, AdamFollowsThePaper) {
  const Matrix weights = Random(1, 50);
  const Matrix moments = Random(2, 50, 0);
  Values expected = Read(weights);
  Values mean(50);
  Values square(50);
  for (int step = 1; step <= 5; ++step) {
    const Matrix gradients = Random(1, 50);
    const double mean_bias = 1 - std::pow(0.9, step);
    const double square_bias = 1 - std::pow(0.999, step);
    Run(DenseUpdate<Adam>{Adam::RuleFor({0.1, 0.01}, step - 1), moments, gradients.data,
                          weights.data});
    const Values raw = Read(gradients);
    for (int i = 0; i < 50; ++i) {
      const double gradient = raw[i] + 0.01 * expected[i];
      mean[i] = 0.9 * mean[i] + 0.1 * gradient;
      square[i] = 0.999 * square[i] + 0.001 * gradient * gradient;
      expected[i] -= 0.1 * (mean[i] / mean_bias) / (std::sqrt(square[i] / square_bias) + 1e-8);
    }
  }
  ExpectNear(Read(weights), expected);
}

INSTANTIATE_TEST_SUITE_P(, KernelTest,
                         testing::Values("widest", "avx2", "sse2", "simulated", "gpu", "sycl"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
