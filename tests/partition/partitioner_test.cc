#include "partition/partitioner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <random>
#include <thread>
#include <utility>

namespace cleave {
namespace {

using ::testing::HasSubstr;
using Edges = std::vector<std::pair<int64_t, int64_t>>;

// Also checks that each part's rows count up in stable-id order.
std::vector<int> PartSizes(const Layout& layout, int parts) {
  std::vector<int> sizes(parts);
  EXPECT_EQ(layout.rows.size(), layout.owners.size());
  for (size_t vertex = 0; vertex < layout.owners.size(); ++vertex) {
    EXPECT_EQ(layout.rows[vertex], sizes.at(layout.owners[vertex])++);
  }
  return sizes;
}

double Imbalance(const Layout& layout, int parts) {
  return std::ranges::max(PartSizes(layout, parts)) * parts /
         static_cast<double>(layout.owners.size());
}

Layout Metis(int64_t vertex_count, const Edges& edges, int parts) {
  std::vector<std::vector<int64_t>> lists(vertex_count);
  for (const auto& [source, destination] : edges) lists[destination].push_back(source);
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> sources;
  for (const auto& list : lists) {
    sources.insert(sources.end(), list.begin(), list.end());
    offsets.push_back(std::ssize(sources));
  }
  return MetisPartition(offsets, sources, parts).value();
}

Edges RandomEdges(int64_t vertex_count, int64_t edge_count, std::mt19937& random) {
  Edges edges(edge_count);
  for (auto& edge : edges) edge = {random() % vertex_count, random() % vertex_count};
  return edges;
}

Edges Star(int64_t vertex_count) {
  Edges edges;
  for (int64_t leaf = 1; leaf < vertex_count; ++leaf) edges.emplace_back(leaf, 0);
  return edges;
}

TEST(HashPartition, IsBalancedAndDependsOnlyOnTheStableId) {
  const Layout layout = HashPartition(70'000, 7);
  EXPECT_LT(Imbalance(layout, 7), 1.03);
  EXPECT_TRUE(
      std::ranges::equal(HashPartition(100, 7).owners, std::span(layout.owners).first(100)));
  EXPECT_TRUE(HashPartition(0, 3).owners.empty());
}

TEST(MetisPartition, FindsPlantedCommunities) {
  constexpr int kVertices = 2000;
  constexpr int kParts = 4;
  // Vertex v is in community v % kParts, so ranges of ids would not find them.
  std::mt19937 random(1);
  Edges edges = RandomEdges(kVertices, 30'000, random);
  for (auto& [source, destination] : std::span(edges).subspan(500)) {
    source += destination % kParts - source % kParts;
  }
  const Layout layout = Metis(kVertices, edges, kParts);
  for (int vertex = 0; vertex < kVertices; ++vertex) {
    ASSERT_EQ(layout.owners[vertex], layout.owners[vertex % kParts]) << vertex;
  }
  EXPECT_EQ(Imbalance(layout, kParts), 1);
}

TEST(MetisPartition, IgnoresDirectionOrderRepeatsAndLoops) {
  std::mt19937 random(2);
  const Edges edges = RandomEdges(500, 2000, random);
  Edges noisy;
  for (const auto& [source, destination] : edges) {
    noisy.insert(noisy.end(), 1 + random() % 3, {destination, source});
    noisy.emplace_back(source, source);
  }
  std::ranges::shuffle(noisy, random);
  EXPECT_EQ(Metis(500, noisy, 3).owners, Metis(500, edges, 3).owners);
}

TEST(MetisPartition, IsTheSameOnConcurrentThreads) {
  std::mt19937 random(3);
  const Edges edges = RandomEdges(5000, 20'000, random);
  const auto run = [&] { return Metis(5000, edges, 5).owners; };
  auto first = std::async(std::launch::async, run);
  auto second = std::async(std::launch::async, run);
  const std::vector<int32_t> expected = run();
  EXPECT_EQ(first.get(), expected);
  EXPECT_EQ(second.get(), expected);
}

TEST(MetisPartition, IsTheSameWhileAnotherThreadCallsRand) {
  std::mt19937 random(3);
  const Edges edges = RandomEdges(20'000, 80'000, random);
  const std::vector<int32_t> expected = Metis(20'000, edges, 5).owners;
  const std::jthread other([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::rand();
  });
  EXPECT_TRUE(Metis(20'000, edges, 5).owners == expected);
}

TEST(MetisPartition, BalancesDegenerateGraphs) {
  EXPECT_EQ(Imbalance(Metis(1000, {}, 4), 4), 1);
  EXPECT_EQ(Imbalance(Metis(1000, {{7, 7}}, 4), 4), 1);
  EXPECT_LT(Imbalance(Metis(100'000, {{1, 2}}, 4), 4), 1.05);
  EXPECT_LT(Imbalance(Metis(100'001, Star(100'001), 4), 4), 1.05);
  EXPECT_EQ(std::ranges::max(PartSizes(Metis(3, Star(3), 8), 8)), 1);
  EXPECT_EQ(PartSizes(Metis(50, Star(50), 1), 1), std::vector{50});
  EXPECT_TRUE(Metis(0, {}, 2).owners.empty());
}

TEST(MetisPartition, SmallGraphsGetValidLayoutsInSilence) {
  std::mt19937 random(4);
  testing::internal::CaptureStdout();
  for (int trial = 0; trial < 400; ++trial) {
    const int parts = 1 + static_cast<int>(random() % 24);
    const int64_t count = 1 + static_cast<int64_t>(random() % (size_t{16} * parts));
    const auto edge_count = static_cast<int64_t>(random() % (4 * count));
    const Layout layout =
        Metis(count, trial % 4 == 0 ? Star(count) : RandomEdges(count, edge_count, random), parts);
    EXPECT_EQ(std::ssize(layout.owners), count);
    EXPECT_LE(std::ranges::max(PartSizes(layout, parts)), 2 * count / parts + 1) << trial;
  }
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

TEST(MetisPartition, RefusesTooManyEdgesWithoutReadingThem) {
  const std::vector<int64_t> offsets = {0, 0, int64_t{1} << 31};
  const absl::Status status = MetisPartition(offsets, {}, 2).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_THAT(status.message(), HasSubstr("2147483648 edges"));
  EXPECT_THAT(status.message(), HasSubstr("parallel.partitioner: hash"));
}

}  // namespace
}  // namespace cleave
