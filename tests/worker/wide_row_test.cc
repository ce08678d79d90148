// The losses and metrics whose rows a GPU gives to a whole warp, against plain loops.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tests/worker/kernel_fixture.h"

namespace cleave {
namespace {

constexpr int64_t kWarpWidths[] = {2, 31, 32, 33, 200};

double PlainLogistic(double logit, bool positive) {
  return std::log(1 + std::exp(positive ? -logit : logit));
}

TEST_P(KernelTest, CrossEntropyOverManyClassesInPlace) {
  for (const int64_t classes : kWarpWidths) {
    const auto label = static_cast<int32_t>(classes - 1);
    const auto plain = [&](const Values& logits) {
      double total = 0;
      for (const double logit : logits) total += std::exp(logit);
      return Values{std::log(total) - logits[label]};
    };
    const Matrix logits = Random(1, classes, /*range=*/5);
    const Values given = Read(logits);
    const Matrix loss = Random(1, 1);
    Run(CrossEntropy{logits, Upload(std::vector{label}), nullptr, 1, loss.data, logits});
    ExpectNear(Read(loss), plain(given));
    ExpectGradient(Read(logits), plain, given, {1});
  }
}

TEST_P(KernelTest, TheLossOfManyLabelsOrQuantities) {
  for (const int64_t width : kWarpWidths) {
    using enum ValueLoss::Kind;
    for (const ValueLoss::Kind kind : {kSquared, kAbsolute, kLogistic}) {
      const Matrix wanted = Random(2, width);
      const auto plain = [&, values = Read(wanted.Rows(1, 1))](const Values& outputs) {
        double total = 0;
        for (int64_t i = 0; i < width; ++i) {
          total += kind == kLogistic
                       ? PlainLogistic(outputs[i], values[i] > 0)
                       : std::pow(std::abs(outputs[i] - values[i]), kind == kSquared ? 2 : 1);
        }
        return Values{total / 2};
      };
      const Matrix outputs = Random(1, width);
      const Matrix loss = Random(1, 1);
      const Matrix gradient = Random(1, width);
      Run(ValueLoss{outputs, wanted.data, Upload(std::vector{1}), kind, nullptr, 0.5F, loss.data,
                    gradient});
      ExpectNear(Read(loss), plain(Read(outputs)));
      ExpectGradient(Read(gradient), plain, Read(outputs), {1});
    }
  }
}

TEST_P(KernelTest, TheLossOfAnEdgeAgainstManyNegatives) {
  for (const int64_t width : kWarpWidths) {
    const auto plain = [&](const Values& scores) {
      double total = PlainLogistic(scores[0], true);
      for (int64_t i = 1; i < width; ++i) total += PlainLogistic(scores[i], false) / (width - 1);
      return Values{total / 2};
    };
    const Matrix scores = Random(1, width, /*range=*/3);
    const Values given = Read(scores);
    const Matrix loss = Random(1, 1);
    Run(EdgeLoss{scores, 1, loss.data});
    ExpectNear(Read(loss), plain(given));
    ExpectGradient(Read(scores), plain, given, {1});
  }
}

TEST_P(KernelTest, TheLossOfAnEdgeAgainstSharedNegativesSkipsItsOwnDestination) {
  for (const bool pairwise : {false, true}) {
    for (const int64_t width : kWarpWidths) {
      const Matrix query = Random(1, width, /*range=*/0.3);
      const Matrix positive = Random(1, width, /*range=*/0.3);
      const Matrix scores = Random(1, width + 1, /*range=*/3);
      const Values given_query = Read(query);
      const Values given_positive = Read(positive);
      const Values given_scores = Read(scores);
      const auto plain = [&](const Values& one, const Values& other, const Values& negatives) {
        const double own = std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
        double total = 0;
        for (int64_t i = 1; i <= width; ++i) {
          total +=
              pairwise ? PlainLogistic(own - negatives[i], true) : std::exp(negatives[i] - own);
        }
        return Values{(pairwise ? total / static_cast<double>(width + 1) : std::log1p(total)) / 2};
      };
      const Matrix loss = Random(1, 1);
      const Matrix query_gradient = Random(1, width);
      Run(SharedNegativesLoss{query, positive, scores, Upload(std::vector{0}), pairwise, 0.5F,
                              loss.data, query_gradient});
      ExpectNear(Read(loss), plain(given_query, given_positive, given_scores));
      ExpectGradient(Read(scores),
                     [&](const Values& own) { return plain(given_query, given_positive, own); },
                     given_scores, {1});
      ExpectGradient(Read(positive),
                     [&](const Values& own) { return plain(given_query, own, given_scores); },
                     given_positive, {1});
      ExpectGradient(Read(query_gradient),
                     [&](const Values& own) { return plain(own, given_positive, given_scores); },
                     given_query, {1});
    }
  }
}

TEST_P(KernelTest, GradeTakesTheFirstLargestOfManyLogits) {
  // Two equal logits are in one lane, or the later is in an earlier lane.
  for (const auto& [first, second] : {std::pair(5, 37), {31, 32}, {70, 97}, {0, 99}}) {
    std::vector<float> logits = RandomValues(100, 1);
    logits[first] = logits[second] = 2;
    logits[50] = first == 0 ? -INFINITY : 0;
    Array<GradePredictions::Outcome> outcomes(stream_);
    Run(GradePredictions{Make(1, 100, logits), Upload(std::vector{0}),
                         Upload(std::vector{Split::kTest}), Upload(std::vector{0}),
                         outcomes.Resize(1)});
    EXPECT_EQ(outcomes.ToHost()[0].predicted, first);
    EXPECT_EQ(outcomes.ToHost()[0].finite, first != 0);
  }
}

TEST_P(KernelTest, RanksLeaveOutTheKnownAnswers) {
  for (const int64_t width : kWarpWidths) {
    // Known answers lie before, among, between and after the candidates.
    std::vector<int32_t> candidates(width);
    for (int32_t i = 0; i < width; ++i) candidates[i] = 10 + 2 * i;
    std::vector<int32_t> known(width);
    for (int32_t i = 0; i < width; ++i) known[i] = 3 * i + i % 2 * 2;
    const CountHigherScores::Query query{-0.2F, 0.2F, 0, width};
    const Matrix scores = Random(1, width);
    int64_t expected = 7;
    for (int64_t i = 0; const double score : Read(scores)) {
      if (std::ranges::count(known, candidates[i++]) > 0) continue;
      expected += score > query.high ? 2 : static_cast<int>(score >= query.low);
    }
    Array<int64_t> counts(stream_, std::vector<int64_t>{7});
    Run(CountHigherScores{scores, Upload(std::vector{query}), Upload(candidates), Upload(known),
                          counts.data()});
    EXPECT_EQ(counts.ToHost(), std::vector{expected}) << width;
  }
}

}  // namespace
}  // namespace cleave
