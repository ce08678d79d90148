// What each sampler picks, against the probabilities that it promises.

#include <gtest/gtest.h>

#include <cmath>

#include "tests/engine/simulated/simulated_grid.h"
#include "tests/sampler_service/blocks.h"

namespace cleave {
namespace {

constexpr double kOneInAThousand = 20.52;  // Of chi-square with five degrees of freedom.

// Vertices 0 to 3 are the only sources, and the rest are targets that have all four.
TestGraph FourSources(int64_t targets, const std::vector<float>& weights) {
  TestGraph graph(4 + targets, Split::kTrain);
  std::fill_n(graph.splits.begin(), 4, Split::kNone);
  std::fill(graph.in_edges.begin() + 4, graph.in_edges.end(), Ids{0, 1, 2, 3});
  std::ranges::copy(weights, graph.weight_by_source.begin());
  return graph;
}

// Samples 2 of the 4, for each target in each step.
double ChiSquareOfPairs(const SamplerType& sampler, int64_t targets, int64_t steps,
                        const std::vector<float>& weights = {1, 1, 1, 1}) {
  Sampled sampled(FourSources(targets, weights), 1,
                  {.fanouts = {2}, .batch_size = targets, .steps = steps, .sampler = sampler});
  std::map<std::set<int64_t>, int> counts;
  for (int64_t step = 0; step < steps; ++step) {
    const std::vector<Block> blocks = sampled.Next();
    for (const auto& [target, pair] : blocks.back()) ++counts[{pair.begin(), pair.end()}];
  }
  EXPECT_EQ(counts.size(), 6);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double sum = 0;
  for (const auto& [pair, count] : counts) {
    const double a = weights[*pair.begin()] / total;
    const double b = weights[*pair.rbegin()] / total;
    const double expected =
        static_cast<double>(targets * steps) * (a * b / (1 - a) + b * a / (1 - b));
    sum += std::pow(count - expected, 2) / expected;
  }
  return sum;
}

TEST(DistributionTest, DegreeFourAtFanoutTwoGivesSixEqualPairs) {
  EXPECT_LT(ChiSquareOfPairs(UniformSampler(), /*targets=*/30000, /*steps=*/1), kOneInAThousand);
  for (const SamplerType& sampler : AllSamplers()) {
    EXPECT_LT(ChiSquareOfPairs(sampler, /*targets=*/1, /*steps=*/3000), kOneInAThousand)
        << NameOf(sampler);
  }
}

TEST(DistributionTest, WeightedSamplesOneAfterAnotherInProportionAtAnyScale) {
  for (const float unit : {1.0F, 1e-40F, 1e37F}) {
    EXPECT_LT(ChiSquareOfPairs(WeightedSampler(), 30000, 1, {unit, 2 * unit, 4 * unit, 9 * unit}),
              kOneInAThousand)
        << unit;
  }
}

TEST(DistributionTest, LaborGivesEqualNeighborhoodsEqualSamples) {
  Sampled sampled(FourSources(50, {}), 2,
                  {.fanouts = {2}, .batch_size = 50, .steps = 1, .sampler = LaborSampler()});
  EXPECT_EQ(BothEnds(sampled.Next().back()).size(), 50 + 2);
}

TEST(DistributionTest, TheFixedPointLogarithmIsAccurate) {
  std::mt19937 random(1);
  std::vector<uint32_t> values = {0, 1, 0x7fffffff, 0x80000000, 0xfffffffe, 0xffffffff};
  for (int i = 0; i < 2000; ++i) values.push_back((random() >> i % 32) ^ (i % 3 == 0 ? ~0U : 0));
  for (const uint32_t bits : values) {
    const double expected = -std::log((bits + 1.0) / 0x1p32);
    EXPECT_NEAR(WeightedSampler::NegativeLog(bits) / 0x1p32, expected, 2e-6 * expected + 1e-9);
  }
}

// Keys tie often, and a third of the rounds exclude sources. Some lists are long enough that each
// lane of a warp searches several edges of one stripe.
TEST(DistributionTest, PickSmallestSortsWhateverTheGuessAndTheLanes) {
  std::mt19937 random(2);
  const std::vector<int32_t> excluded = {1, 2, 4};
  for (int round = 0; round < 300; ++round) {
    std::vector<uint32_t> keys(2 + random() % (round % 20 == 0 ? 5000 : 150));
    for (uint32_t& key : keys) key = random() % 9 == 0 ? kLargestKey : random() % 200;
    std::vector<int32_t> sources(keys.size());
    for (int32_t& source : std::span(sources).subspan(2)) source = random() % 6;
    const Neighborhood neighbors{0,
                                 static_cast<int32_t>(keys.size()),
                                 sources.data(),
                                 nullptr,
                                 excluded.data(),
                                 round % 3 == 0 ? 3 : 0};
    std::vector<uint64_t> expected;
    for (size_t edge = 0; edge < keys.size(); ++edge) {
      if (round % 3 != 0 || std::ranges::count(excluded, sources[edge]) == 0) {
        expected.push_back(edge);
      }
    }
    std::ranges::stable_sort(expected, {}, [&](uint64_t edge) { return keys[edge]; });
    expected.resize(1 + random() % std::min<size_t>(expected.size() - 1, kMaxFanout));
    const auto picks_of = [&](const auto& warp) {
      std::vector<uint64_t> picks(expected.size());
      PickSmallest(
          neighbors, std::ssize(picks), picks.data(), warp,
          [&](int64_t edge) { return keys[edge]; }, random() % 250);
      return picks;
    };
    EXPECT_EQ(picks_of(OneLane()), expected);
    EXPECT_EQ(picks_of(SimulatedWarp()), expected);
  }
}

}  // namespace
}  // namespace cleave
