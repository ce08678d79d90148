#include <gmock/gmock.h>

#include <cmath>
#include <future>
#include <set>
#include <string>
#include <thread>

#include "partition/quality.h"
#include "tests/partition/graphs.h"

namespace cleave {
namespace {

constexpr int64_t kSmallBudget = 1 << 18;

// The awkward graphs, and then seeded ones with loops, repeats and isolated vertices.
std::vector<EdgeList> AssortedGraphs() {
  std::mt19937 random(1);
  EdgeList islands{90};
  for (int32_t vertex = 0; vertex < 60; ++vertex) {
    islands.edges.emplace_back(vertex, vertex / 3 * 3 + (vertex + 1) % 3);
  }
  std::vector<EdgeList> graphs = {{0},     {1},       {1, {{0, 0}}}, {200},
                                  Star(3), Star(400), Path(150),     islands};
  for (int trial = 0; trial < 12; ++trial) {
    const int32_t vertices = 1 + random() % 500;
    graphs.push_back(RandomGraph(vertices, random() % (5 * uint64_t{1} * vertices), random));
  }
  return graphs;
}

void ExpectBalanced(const std::vector<int64_t>& weights, const Owners& owners, int parts) {
  std::vector<int64_t> loads(parts);
  for (size_t vertex = 0; vertex < owners.size(); ++vertex)
    loads.at(owners[vertex]) += weights[vertex];
  const double mean = std::reduce(weights.begin(), weights.end(), 0.0) / parts;
  const int64_t heaviest = weights.empty() ? 0 : std::ranges::max(weights);
  const double most = std::ranges::max(loads);
  EXPECT_TRUE(most <= 1.05 * mean + 1e-9 || most < mean + heaviest || most == 0)
      << most << " of mean " << mean;
}

double CutOf(const EdgeList& graph, const Owners& owners) {
  const auto is_cut = [&](const auto& edge) { return owners[edge.first] != owners[edge.second]; };
  return 1.0 * std::ranges::count_if(graph.edges, is_cut) / graph.edges.size();
}

Owners OwnersOf(const EdgeList& graph, const std::string& method, int parts,
                const Effort& effort = {}) {
  LayoutInput input = graph.Input(effort);
  return Partition(method, parts, "vertices", input).owners;
}

using EachPartitioner = testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, EachPartitioner,
                         testing::Values("hash", "metis", "multilevel", "presample", "ldg",
                                         "spinner", "bytegnn", "embedpart", "edge-hash", "dbh",
                                         "hdrf", "hep"));

TEST_P(EachPartitioner, KeepsItsBalanceOnAnyGraphInSilence) {
  testing::internal::CaptureStdout();
  for (const EdgeList& graph : AssortedGraphs()) {
    std::vector<int64_t> degrees(graph.vertices);
    for (const auto& [from, to] : graph.edges) ++degrees[to];
    for (const int parts : {1, 2, 7, 64}) {
      for (const std::string balance : {"vertices", "train", "edges"}) {
        SCOPED_TRACE(testing::Message()
                     << graph.vertices << " vertices, " << parts << " parts, " << balance);
        LayoutInput input = graph.Input();
        const Owners owners = Partition(GetParam(), parts, balance, input).owners;
        ASSERT_EQ(std::ssize(owners), graph.vertices);
        std::vector<int64_t> weights(graph.vertices, 1);
        if (balance == "train") {
          for (int32_t vertex = 0; vertex < graph.vertices; vertex += 5) weights[vertex] = 0;
          ExpectBalanced(weights, owners, parts);
          for (int64_t& weight : weights) weight = 1 - weight;
        }
        ExpectBalanced(balance == "edges" ? degrees : weights, owners, parts);
      }
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

TEST_P(EachPartitioner, IsTheSameOnAnyThreads) {
  std::mt19937 random(2);
  // Large enough to be coarsened, and for a block to be shared between threads.
  const EdgeList graph = Communities(8, 4500, 4, random);
  EXPECT_TRUE(OwnersOf(graph, GetParam(), 5, {.threads = 3}) == OwnersOf(graph, GetParam(), 5));
}

TEST(Partitioners, FindPlantedCommunities) {
  std::mt19937 random(3);
  const EdgeList graph = Communities(4, 5000, 10, random);
  const double planted = 0.05 * 3 / 4;
  for (const char* method : {"metis", "multilevel", "presample", "embedpart", "spinner"}) {
    EXPECT_LT(CutOf(graph, OwnersOf(graph, method, 4)), 1.2 * planted) << method;
  }
  const double random_cut = CutOf(graph, OwnersOf(graph, "hash", 4));
  EXPECT_NEAR(random_cut, 0.75, 0.01);
  for (const char* method : {"ldg", "bytegnn", "hep"}) {
    EXPECT_LT(CutOf(graph, OwnersOf(graph, method, 4)), 0.8 * random_cut) << method;
  }
}

TEST(Partitioners, ThatStreamGiveTheSameFromAFile) {
  std::mt19937 random(4);
  const EdgeList graph = Communities(8, 2000, 8, random);
  for (const char* method : {"ldg", "spinner", "bytegnn"}) {
    EXPECT_TRUE(OwnersOf(graph, method, 4, {.threads = 2, .memory_bytes = kSmallBudget}) ==
                OwnersOf(graph, method, 4))
        << method;
  }
}

TEST(Partitioners, PastMetisLimitsStillFindCommunities) {
  std::mt19937 random(5);
  const EdgeList graph = Communities(4, 5000, 10, random);
  const Effort effort{.memory_bytes = kSmallBudget};
  ASSERT_FALSE(FitsMetis(graph.Input(effort).simple(), effort));
  for (const char* method : {"metis", "multilevel", "presample"}) {
    EXPECT_LT(CutOf(graph, OwnersOf(graph, method, 4, effort)), 0.06) << method;
  }
}

TEST(Partitioners, StopWhenAsked) {
  const std::stop_source source;
  source.request_stop();
  EXPECT_THROW(OwnersOf(Path(100), "spinner", 2, {.stop = source.get_token()}), Aborted);
}

TEST(Multilevel, CoarsensAStarAndIsolatedVertices) {
  EdgeList graph = Star(200'000);
  graph.vertices = 400'000;
  const Owners owners = OwnersOf(graph, "multilevel", 4);
  ExpectBalanced(std::vector<int64_t>(graph.vertices, 1), owners, 4);
  // The hub's part is full of leaves.
  EXPECT_NEAR(CutOf(graph, owners), 1 - 1.05 / 2, 0.03);
}

TEST(PresampledWeights, BalancesTheWorkWhereTrainingIsUneven) {
  std::mt19937 random(6);
  EdgeList graph = Communities(5, 600, 8, random);
  // Every training vertex is in the first community, which would fit one part.
  const auto imbalance = [&](const char* method) {
    LayoutInput input = graph.Input();
    const Owners owners = Partition(method, 2, "vertices", input).owners;
    return MeasureTraffic(input.presampling(), owners, 2, /*seed=*/9, /*steps=*/30).load_imbalance;
  };
  EXPECT_GT(imbalance("multilevel"), 1.4);
  EXPECT_LT(imbalance("presample"), 1.2);
}

TEST(Metis, IgnoresDirectionOrderRepeatsAndLoops) {
  std::mt19937 random(7);
  const EdgeList graph = RandomGraph(500, 2000, random);
  EdgeList noisy = graph;
  for (const auto& [from, to] : graph.edges) {
    noisy.edges.emplace_back(to, random() % 2 == 0 ? from : to);
  }
  std::ranges::shuffle(noisy.edges, random);
  EXPECT_EQ(OwnersOf(noisy, "metis", 3), OwnersOf(graph, "metis", 3));
}

TEST(Metis, IsTheSameBesideOtherThreadsThatRunItOrCallRand) {
  std::mt19937 random(8);
  const EdgeList graph = RandomGraph(20'000, 80'000, random);
  const auto run = [&] { return OwnersOf(graph, "metis", 5); };
  const Owners expected = run();
  const std::jthread other([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::rand();
  });
  auto concurrent = std::async(std::launch::async, run);
  EXPECT_TRUE(run() == expected);
  EXPECT_TRUE(concurrent.get() == expected);
}

double CheckedReplication(const EdgeList& graph, const char* method, int parts) {
  LayoutInput input = graph.Input();
  const EdgeParts edges = Partition(method, parts, "vertices", input).edges.value();
  std::vector<std::set<std::pair<int32_t, int32_t>>> distinct(parts);
  std::set<std::pair<int32_t, int>> copies;
  for (const auto& [from, to] : graph.edges) {
    const int part = edges.Between(from, to);
    EXPECT_EQ(edges.Between(to, from), part);
    if (from != to) distinct.at(part).insert(std::minmax(from, to));
    copies.insert({{from, part}, {to, part}});
  }
  for (int part = 0; part < parts; ++part)
    EXPECT_EQ(edges.loads()[part], std::ssize(distinct[part]));
  const double mean = std::reduce(edges.loads().begin(), edges.loads().end(), 0.0) / parts;
  EXPECT_LE(std::ranges::max(edges.loads()), std::max(1.05 * mean, std::ceil(mean)));
  const double replication = edges.ReplicationFactor(input.in_edges());
  EXPECT_DOUBLE_EQ(replication, 1.0 * copies.size() / std::max(1, graph.vertices));
  return replication;
}

TEST(EdgePartitioners, AssignEveryEdgeOnceWithinTheirBalance) {
  for (const char* method : {"edge-hash", "dbh", "hdrf", "hep"}) {
    for (const EdgeList& graph : AssortedGraphs()) {
      SCOPED_TRACE(testing::Message() << method << " on " << graph.vertices << " vertices");
      for (const int parts : {1, 3, 64}) CheckedReplication(graph, method, parts);
    }
  }
}

TEST(EdgePartitioners, ReplicateLessTheMoreTheyKnow) {
  std::mt19937 random(9);
  EdgeList graph = Communities(16, 200, 4, random);
  for (int32_t vertex = 0; vertex < graph.vertices; ++vertex)
    graph.edges.emplace_back(vertex, random() % 8);
  double last = CheckedReplication(graph, "edge-hash", 8);
  for (const char* method : {"dbh", "hdrf", "hep"}) {
    const double replication = CheckedReplication(graph, method, 8);
    EXPECT_LT(replication, 0.9 * std::exchange(last, replication)) << method;
  }
}

Order OrderOf(const EdgeList& graph, const std::string& method, int threads = 1) {
  LayoutInput input = graph.Input({.threads = threads});
  return Reorder(method, input);
}

Gaps GapsOf(const EdgeList& graph, const std::string& method) {
  return MeasureGaps(graph.Input().simple(), PositionsIn(OrderOf(graph, method)));
}

using EachOrder = testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, EachOrder,
                         testing::Values("native", "random", "degree", "hubsort", "hubcluster",
                                         "bfs", "dfs", "rcm", "slashburn", "gorder", "rabbit",
                                         "ldg", "metis", "minla", "propagation", "embedpart"));

TEST_P(EachOrder, IsOnePermutationOnAnyThreads) {
  std::mt19937 random(10);
  std::vector<EdgeList> graphs = AssortedGraphs();
  graphs.push_back(Communities(4, 1200, 3, random));
  for (const EdgeList& graph : graphs) {
    Order order = OrderOf(graph, GetParam());
    EXPECT_TRUE(OrderOf(graph, GetParam(), /*threads=*/3) == order);
    std::ranges::sort(order);
    Order all(graph.vertices);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_TRUE(order == all) << graph.vertices << " vertices";
  }
}

TEST(Orders, MatchThoseWorkedOutByHand) {
  //  0 - 1 - 4 - 5    6
  //      |  /|
  //      2   3           The mean degree is 12 / 7.
  const EdgeList graph{7, {{0, 1}, {1, 2}, {1, 4}, {2, 4}, {3, 4}, {4, 5}}};
  EXPECT_EQ(OrderOf(graph, "degree"), (Order{4, 1, 2, 0, 3, 5, 6}));
  EXPECT_EQ(OrderOf(graph, "hubsort"), (Order{4, 1, 2, 0, 3, 5, 6}));
  EXPECT_EQ(OrderOf(graph, "hubcluster"), (Order{1, 2, 4, 0, 3, 5, 6}));
  EXPECT_EQ(OrderOf(graph, "bfs"), (Order{4, 1, 2, 3, 5, 0, 6}));
  EXPECT_EQ(OrderOf(graph, "dfs"), (Order{4, 1, 0, 2, 3, 5, 6}));
  EXPECT_EQ(OrderOf(graph, "rcm"), (Order{5, 3, 4, 2, 1, 0, 6}));
  const Order slashed = OrderOf(graph, "slashburn");
  EXPECT_THAT(std::span(slashed).first(2), testing::ElementsAre(4, 1));
  EXPECT_THAT(std::span(slashed).last(3), testing::UnorderedElementsAre(3, 5, 6));
}

TEST(Orders, RcmStraightensAPath) {
  std::mt19937 random(11);
  EXPECT_EQ(GapsOf(Shuffled(Path(1000), random), "rcm").bandwidth, 1);
}

TEST(Orders, BringCommunitiesTogether) {
  std::mt19937 random(12);
  const EdgeList graph = Communities(32, 128, 6, random);
  const double shuffled = GapsOf(graph, "random").mean_log2;
  EXPECT_NEAR(shuffled, 12 - 1.5 / std::log(2), 0.05);
  for (const char* method : {"rabbit", "metis", "gorder"}) {
    EXPECT_LT(GapsOf(graph, method).mean_log2, shuffled - 3) << method;
  }
  for (const char* method : {"ldg", "minla", "embedpart"}) {
    EXPECT_LT(GapsOf(graph, method).mean_log2, shuffled - 1) << method;
  }
  EXPECT_LT(GapsOf(graph, "minla").average, 0.8 * GapsOf(graph, "rcm").average);
}

TEST(RowsWithinParts, FollowTheOrder) {
  EXPECT_EQ(RowsWithinParts({1, 0, 1, 1, 0}, 3, {3, 4, 0, 1, 2}), (std::vector{1, 1, 2, 0, 0}));
}

}  // namespace
}  // namespace cleave
