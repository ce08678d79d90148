// What a link's batch may and may not see.

#include <gmock/gmock.h>

#include <map>

#include "tests/sampler_service/link_fixture.h"

namespace cleave {
namespace {

class ShopTest : public LinkTest {
 protected:
  // Users come first. Type 0 goes from them to items, 1 is its reverse, and 2 joins users.
  void MakeShop(int32_t users, int32_t items, int count) {
    types_ = {{0, users, users + items}, {{0, 1, 1, true}, {1, 0, 0, true}, {0, 0, 2, false}}};
    targets_ = {true, true, true};
    rule_ = EdgeSplit::Rule::kAtRandom;
    std::mt19937 random(1);
    for (int i = 0; i < count; ++i) {
      const auto user = static_cast<int32_t>(random() % users);
      const auto item = static_cast<int32_t>(users + random() % items);
      edges_.insert(edges_.end(), {{user, item, 0}, {item, user, 1}});
      edges_.push_back({user, static_cast<int32_t>(random() % users), 2});
    }
  }

  std::multiset<Triple> TrainingTriples() const {
    const EdgeSplit split = SettledSplit();
    std::multiset<Triple> triples;
    for (const TypedEdge& edge : edges_) {
      if (split.Of(edge) == Split::kTrain)
        triples.emplace(edge.source, edge.destination, edge.type);
    }
    return triples;
  }
};

TEST_P(ShopTest, ABatchSamplesEveryTrainingEdgeButItsOwnAndTheirReverses) {
  MakeShop(30, 20, 200);
  const std::multiset<Triple> training = TrainingTriples();
  ASSERT_THAT(training.size(), testing::AllOf(testing::Gt(400), testing::Lt(560)));
  options_.fanouts_by_type = {{-1, -1, -1}, {-1, -1, -1}};
  options_.batch_size = 64;
  options_.steps = (std::ssize(training) + 63) / 64;
  std::multiset<Triple> epoch;
  for (const SeenStep& step : Sample(3)) {
    epoch.insert(step.targets.begin(), step.targets.end());
    std::multiset<Triple> allowed = training;
    for (const auto& [source, destination, type] : step.targets) {
      allowed.erase({source, destination, type});
      allowed.erase({destination, source, types_.relations[type].reverse});
    }
    for (const std::multiset<Triple>& sampled : step.sampled) {
      std::set<int32_t> reached;
      for (const auto& [source, destination, type] : sampled) reached.insert(destination);
      std::multiset<Triple> expected = allowed;
      std::erase_if(expected,
                    [&](const Triple& edge) { return !reached.contains(std::get<1>(edge)); });
      EXPECT_THAT(reached.size(), testing::Gt(10));
      EXPECT_EQ(sampled, expected);
    }
  }
  EXPECT_EQ(epoch, training);
}

TEST_P(ShopTest, AMirroredTypeHidesBothDirectionsOfATargetUnderBothNames) {
  constexpr int32_t kUsers = 12;
  types_ = {{0, kUsers}, {{0, 0, 1, true}, {0, 0, 0, true}}};
  targets_ = {true, true};
  for (int32_t user = 0; user < kUsers; ++user) {
    for (const int32_t next : {(user + 1) % kUsers, (user + kUsers - 1) % kUsers}) {
      edges_.insert(edges_.end(), {{user, next, 0}, {next, user, 1}});
    }
  }
  options_.fanouts_by_type = {{-1, -1}};
  options_.batch_size = 1;
  options_.steps = 10;
  for (const SeenStep& step : Sample(2)) {
    const auto [first, second, target_type] = *step.targets.begin();
    EXPECT_THAT(step.sampled[0].size(), testing::Ge(4));
    for (const auto& [source, destination, type] : step.sampled[0]) {
      EXPECT_NE(std::minmax(source, destination), std::minmax(first, second));
    }
  }
}

TEST_P(ShopTest, FanoutsAreByTypeAndNoLayoutOrBuilderChangesASample) {
  MakeShop(30, 20, 400);
  options_.fanouts_by_type = {{3, 0, 2}, {1, 4, -1}};
  options_.batch_size = 40;
  options_.steps = 5;
  options_.links.negatives = 3;
  const std::multiset<Triple> training = TrainingTriples();
  for (const SamplerType& sampler : AllSamplers()) {
    options_.sampler = sampler;
    const std::vector<SeenStep> steps = Sample(3);
    EXPECT_EQ(steps, Sample(1, "cpu"));
    std::array<std::array<int, 3>, 2> most = {};
    for (const SeenStep& step : steps) {
      for (int hop = 0; hop < 2; ++hop) {
        std::map<std::pair<int32_t, int32_t>, int> counts;
        for (const auto& [source, destination, type] : step.sampled[1 - hop]) {
          most[hop][type] = std::max(most[hop][type], ++counts[{destination, type}]);
          EXPECT_TRUE(training.contains({source, destination, type}));
          EXPECT_FALSE(step.targets.contains({source, destination, type}));
          EXPECT_FALSE(
              step.targets.contains({destination, source, types_.relations[type].reverse}));
        }
      }
    }
    EXPECT_THAT(most, testing::ElementsAre(testing::ElementsAre(3, 0, 2),
                                           testing::ElementsAre(1, 4, testing::Gt(10))));
  }
}

TEST_P(ShopTest, WithThreeUsersAndFiveItemsEveryNegativeIsAnItem) {
  MakeShop(3, 5, 12);
  targets_ = {true, false, false};
  rule_ = EdgeSplit::Rule::kStored;
  options_.fanouts_by_type = {{2, 2, 2}};
  options_.batch_size = 4;
  options_.steps = 12;
  options_.links.negatives = 2;
  for (const std::vector<int32_t>& removed : {std::vector<int32_t>(), {5}}) {
    types_.removed = removed;
    std::erase_if(edges_, [&](const TypedEdge& edge) {
      return types_.IsRemoved(edge.source) || types_.IsRemoved(edge.destination);
    });
    std::set<int32_t> sampled(removed.begin(), removed.end());
    for (const SeenStep& step : Sample(2)) {
      for (const auto& [source, negative, type] : step.negatives) {
        EXPECT_FALSE(types_.IsRemoved(negative));
        sampled.insert(negative);
      }
    }
    EXPECT_EQ(sampled, (std::set{3, 4, 5, 6, 7}));
  }
}

TEST_P(ShopTest, BatchesStayIntactWhileTwoAreHeld) {
  MakeShop(30, 20, 200);
  options_.fanouts_by_type = {{3, -1, 2}, {1, 4, 2}};
  options_.batch_size = 25;
  options_.steps = 9;
  options_.learns_inputs = true;
  for (uint32_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const SimulatedSchedule schedule(seed);
    options_.links.negatives = seed % 2 == 0 ? 2 : kAllNegatives;
    ExpectTheCpuBatches(2);
  }
}

// Both items have over a thousand edges. Many repeat a pair, so that LABOR's keys tie and an
// excluded source has several edges.
TEST_P(ShopTest, HubsWithExclusionsAndWeightlessEdgesMatchTheCpu) {
  MakeShop(400, 2, 3500);
  for (TypedEdge& edge : edges_) edge.weight = static_cast<float>(edge.source % 3);
  options_.fanouts_by_type = {{70, 1, 1}, {-1, 1, 0}};
  options_.batch_size = 60;
  options_.steps = 2;
  for (const SamplerType& sampler : AllSamplers()) {
    SCOPED_TRACE(NameOf(sampler));
    options_.sampler = sampler;
    ExpectTheCpuBatches(1);
  }
}

const auto kSamplingDevices = testing::Values("cpu", "simulated", "gpu");
const auto kNames = [](const auto& instance) { return instance.param; };
INSTANTIATE_TEST_SUITE_P(, ShopTest, kSamplingDevices, kNames);

}  // namespace
}  // namespace cleave
