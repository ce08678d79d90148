#include "partition/quality.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <set>

#include "partition/halos.h"
#include "partition/simple_graph.h"
#include "partition/vertices/coarsen.h"
#include "tests/partition/graphs.h"

namespace cleave {
namespace {

using EdgeWeights = std::map<std::pair<int32_t, int32_t>, int64_t>;

// A triangle 0, 1, 2 with a tail 2 - 3 - 4, and 5 alone. It has a reverse, a repeat and a loop.
const EdgeList kKite{6, {{0, 1}, {1, 0}, {1, 2}, {2, 0}, {2, 3}, {2, 3}, {4, 3}, {4, 4}}};

EdgeWeights WeightsOf(const Adjacency& simple) {
  EdgeWeights weights;
  Adjacency::Reader lists(simple);
  for (int32_t vertex = 0; vertex < simple.size(); ++vertex) {
    const Adjacency::List list = lists[vertex];
    EXPECT_TRUE(std::ranges::adjacent_find(list, std::greater_equal()) == list.end());
    for (size_t i = 0; i < list.size(); ++i) weights[{vertex, list.neighbors[i]}] = list.Weight(i);
  }
  return weights;
}

TEST(PartitionQuality, MatchesValuesWorkedOutByHand) {
  LayoutInput input = kKite.Input();
  const PartitionQuality quality =
      MeasurePartition(input.in_edges(), input.simple(), input.splits(), {0, 0, 1, 1, 1, 1}, 2, {});
  EXPECT_DOUBLE_EQ(quality.edge_cut, 2.0 / 5);
  EXPECT_DOUBLE_EQ(quality.vertex_balance, 4.0 / 3);
  EXPECT_DOUBLE_EQ(quality.edge_balance, 5.0 / 4);
  EXPECT_DOUBLE_EQ(quality.train_balance, 1);
  // Part 0 also needs vertex 2, and part 1 vertex 1.
  EXPECT_DOUBLE_EQ(quality.replication_factor, 8.0 / 6);
}

TEST(PartitionQuality, CountsCopiesInPartsPastTheSixtyFourth) {
  LayoutInput input = kKite.Input();
  const PartitionQuality quality = MeasurePartition(
      input.in_edges(), input.simple(), input.splits(), {0, 64, 65, 128, 199, 0}, 200, {});
  EXPECT_DOUBLE_EQ(quality.edge_cut, 1);
  EXPECT_DOUBLE_EQ(quality.train_balance, 200);
  EXPECT_DOUBLE_EQ(quality.replication_factor, 12.0 / 6);
}

TEST(Gaps, MatchValuesWorkedOutByHand) {
  // The gaps are 4 (0 - 1), 1 (0 - 2), 3 (1 - 2), 4 (2 - 3) and 2 (3 - 4).
  const Gaps gaps = MeasureGaps(kKite.Input().simple(), std::vector{0, 4, 1, 5, 3, 2});
  EXPECT_DOUBLE_EQ(gaps.average, 14.0 / 5);
  EXPECT_EQ(gaps.bandwidth, 4);
  EXPECT_DOUBLE_EQ(gaps.average_bandwidth, (4 + 4 + 4 + 4 + 2 + 0) / 6.0);
  EXPECT_DOUBLE_EQ(gaps.mean_log2, (5 + std::log2(3)) / 5);
}

TEST(Traffic, MatchesValuesWorkedOutByHand) {
  LayoutInput input = kKite.Input();
  input.sampling = {.fanouts = {-1, -1}, .batch_size = 8};
  // Targets 0 and 5 sample 1 and 2. Then 0 does so again, 1 samples 0, and 2 samples 1.
  const Traffic traffic = MeasureTraffic(input.presampling(), {0, 0, 1, 1, 1, 1}, 2, 0, 3);
  EXPECT_DOUBLE_EQ(traffic.crossing, 3.0 / 6);
  EXPECT_DOUBLE_EQ(traffic.load_imbalance, 5.0 / 3);
  EXPECT_EQ(traffic.rows, (std::vector<double>{1, 2}));
}

TEST(SimplifyAndContract, MatchAPlainReferenceInMemoryAndInFiles) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 24; ++trial) {
    const int32_t vertices = 1 + random() % (trial < 20 ? 60 : 6000);
    EdgeList graph = RandomGraph(vertices, random() % (uint64_t{4} * vertices), random);
    for (size_t i = graph.edges.size(); trial % 3 == 0 && i-- > 0;) {
      graph.edges.emplace_back(graph.edges[i].second, graph.edges[i].first);
    }
    std::vector<int32_t> in_edge_weights(vertices);
    std::vector<int32_t> labels(vertices);
    for (int32_t& value : in_edge_weights) value = random() % 9;
    for (int32_t& label : labels) label = random() % (vertices / 3 + 1);
    EdgeWeights sampled;
    for (const auto& [from, to] : graph.edges) {
      if (from != to) sampled[{from, to}] = in_edge_weights[to];
    }
    EdgeWeights expected;
    for (const auto& [edge, value] : sampled) {
      for (const auto& key : {edge, std::pair(edge.second, edge.first)}) {
        expected.emplace(key, 1).first->second += value;
      }
    }

    const Effort effort{.threads = 2,
                        .memory_bytes = trial % 2 == 0 ? Effort::kUnlimited : vertices};
    const auto simple = graph.Input(effort).WeightedSimple(in_edge_weights);
    ASSERT_TRUE(WeightsOf(*simple) == expected) << trial;
    const Coarsened coarse = Contract(*simple, Weights(vertices, 1, 2), labels, effort);
    EdgeWeights between;
    for (const auto& [edge, value] : expected) {
      if (labels[edge.first] == labels[edge.second]) continue;
      between[{coarse.cluster_of[edge.first], coarse.cluster_of[edge.second]}] += value;
    }
    EXPECT_TRUE(WeightsOf(coarse.graph) == between) << trial;
    EXPECT_EQ(coarse.weights[coarse.cluster_of[0]][0], 2 * std::ranges::count(labels, labels[0]));
  }
}

TEST(Halos, AreThoseOfAPlainSearch) {
  std::mt19937 random(1);
  for (const int parts : {1, 3, 70}) {
    const EdgeList graph = RandomGraph(150, 200, random);
    Owners owners(graph.vertices);
    for (int32_t& owner : owners) owner = static_cast<int32_t>(random() % parts);
    const std::vector<HaloSizes> halos =
        MeasureHalos(graph.Input().in_edges(), owners, parts, 3, {});
    for (int part = 0; part < parts; ++part) {
      std::set<int32_t> within;
      for (int32_t vertex = 0; vertex < graph.vertices; ++vertex) {
        if (owners[vertex] == part) within.insert(vertex);
      }
      HaloSizes expected{{std::ssize(within)}, {}};
      for (int hop = 0; hop < 3; ++hop) {
        const std::set<int32_t> inner = within;
        expected.in_edges.push_back(0);
        for (const auto& [from, to] : graph.edges) {
          if (!inner.contains(to)) continue;
          within.insert(from);
          ++expected.in_edges.back();
        }
        expected.vertices.push_back(std::ssize(within));
      }
      EXPECT_EQ(halos[part].vertices, expected.vertices);
      EXPECT_EQ(halos[part].in_edges, expected.in_edges);
    }
  }
}

}  // namespace
}  // namespace cleave
