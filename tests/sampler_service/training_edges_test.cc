// Samplers that each keep a share of the training edges, against one plain list of them.

#include "sampler_service/training_edges.h"

#include <gtest/gtest.h>

#include <deque>
#include <future>
#include <random>
#include <tuple>

namespace cleave {
namespace {

TEST(TrainingEdges, EverySamplerGathersTheSameEdgesUnderAnyBudget) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int32_t bound) { return static_cast<int32_t>(random() % bound); };
    const bool temporal = seed % 2 == 1;
    const int parts = 1 + below(4);
    std::vector<TypedEdge> edges(1 + below(200));
    for (TypedEdge& edge : edges) edge = {below(50), below(50), 0, Split::kTrain, below(9)};
    const ScanEdges scan = [&](const TakeEdge& take) { std::ranges::for_each(edges, take); };
    EdgeSplit split({{0, 50}, {{}}}, {true}, {.temporal = temporal});
    split.Settle(scan);
    std::vector<TypedEdge> expected = edges;
    if (temporal) std::ranges::stable_sort(expected, {}, &TypedEdge::time);
    std::vector<int64_t> numbers(below(60));
    for (int64_t& number : numbers) number = below(static_cast<int32_t>(edges.size()));

    std::deque<FrontierExchange> exchanges;
    std::deque<TrainingEdges> shares;
    for (int part = 0; part < parts; ++part) {
      exchanges.emplace_back(parts, [&, part](const FrontierKey& key, const auto& sent, auto&) {
        for (int peer = 0; peer < parts; ++peer) {
          if (peer != part) exchanges[peer].Receive(key, part, sent[peer], /*more=*/false);
        }
      });
      shares.emplace_back(split, scan, false, EdgeShare{part, parts, int64_t{below(3)} * 700});
    }
    std::vector<std::future<std::vector<TrainingEdges::Edge>>> gathered(parts);
    for (int part = 0; part < parts; ++part) {
      EXPECT_EQ(shares[part].size(), std::ssize(edges));
      gathered[part] = std::async(std::launch::async, [&, part] {
        return shares[part].Gather(numbers, 0, exchanges[part], {});
      });
    }
    for (auto& coming : gathered) {
      const std::vector<TrainingEdges::Edge> batch = coming.get();
      ASSERT_EQ(batch.size(), numbers.size());
      for (size_t i = 0; i < batch.size(); ++i) {
        const TypedEdge& edge = expected[numbers[i]];
        EXPECT_EQ(std::tie(batch[i].source, batch[i].destination, batch[i].time),
                  std::tie(edge.source, edge.destination, edge.time));
      }
    }
  }
}

}  // namespace
}  // namespace cleave
