// EdgeSplit on seeded multigraphs, against its rules applied to one edge at a time.

#include "common/graph/edge_split.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>

namespace cleave {
namespace {

constexpr int32_t kVertices = 40;
using Rule = EdgeSplit::Rule;

// Three directed types over one vertex type.
GraphTypes Types() {
  return {{0, kVertices}, {{0, 0, -1, false}, {0, 0, -1, false}, {0, 0, -1, false}}};
}

// So dense that most pairs repeat. Type 1 mirrors type 0, and type 2 is unrelated to both.
std::vector<TypedEdge> RandomEdges(int seed, bool with_splits) {
  std::mt19937 random(seed);
  const auto below = [&](int bound) { return static_cast<int32_t>(random() % bound); };
  const auto split = [&] {
    return !with_splits ? Split::kNone : below(8) == 0 ? Split::kTest : Split::kTrain;
  };
  std::vector<TypedEdge> edges;
  for (int i = 0; i < 400; ++i) {
    const TypedEdge edge{below(kVertices), below(kVertices), 0, split(), below(100)};
    edges.push_back(edge);
    edges.push_back({edge.destination, edge.source, 1, Split::kNone, edge.time});
    edges.push_back({below(kVertices), below(kVertices), 2, split(), below(100)});
  }
  return edges;
}

EdgeSplit Settled(const std::vector<TypedEdge>& edges, EdgeSplit::Options options,
                  std::vector<uint64_t> id_hashes = {}) {
  options.temporal = options.rule == Rule::kByTime;
  EdgeSplit split(Types(), {true, true, true}, options);
  split.Settle([&](const TakeEdge& take) { std::ranges::for_each(edges, take); },
               std::move(id_hashes));
  return split;
}

bool JoinSamePair(const TypedEdge& one, const TypedEdge& other) {
  return std::minmax(one.source, one.destination) == std::minmax(other.source, other.destination);
}

TEST(EdgeSplitTest, NothingThatJoinsAHeldOutPairIsSeenUnlessItCameEarlier) {
  for (const Rule rule : {Rule::kStored, Rule::kAtRandom, Rule::kByTime}) {
    for (int seed = 0; seed < 4; ++seed) {
      const bool by_type = seed % 2 == 0;
      const std::vector<TypedEdge> edges = RandomEdges(seed, rule == Rule::kStored);
      const EdgeSplit split = Settled(edges, {.rule = rule, .scores_by_type = by_type});
      std::vector<TypedEdge> held_out;
      std::ranges::copy_if(edges, std::back_inserter(held_out),
                           [&](const TypedEdge& edge) { return IsHeldOut(split.Of(edge)); });
      ASSERT_GT(held_out.size(), 50);
      const int64_t first_time = std::ranges::min(held_out, {}, &TypedEdge::time).time;
      for (const TypedEdge& edge : edges) {
        bool joins = false;
        bool same_fact = false;
        for (const TypedEdge& hidden : held_out) {
          if (!JoinSamePair(edge, hidden)) continue;
          joins = true;
          same_fact = same_fact || !by_type || (edge.type == 2) == (hidden.type == 2);
        }
        const bool earlier = rule == Rule::kByTime && edge.time < first_time;
        // In time it is each target's cut-off that hides the later edges.
        EXPECT_EQ(split.CarriesMessages(edge), rule == Rule::kByTime || !joins);
        EXPECT_EQ(split.Of(edge) == Split::kTrain, earlier || !same_fact);
      }
    }
  }
}

TEST(EdgeSplitTest, ATypeThatCopiesPartOfAnotherMirrorsIt) {
  std::vector<TypedEdge> edges;
  for (int32_t vertex = 1; vertex < kVertices; ++vertex) {
    edges.push_back({0, vertex, 0, vertex < 10 ? Split::kTest : Split::kTrain});
    if (vertex % 3 == 0) edges.push_back({vertex, 0, 1});
  }
  const EdgeSplit split = Settled(edges, {.scores_by_type = true});
  EXPECT_EQ(split.Of({3, 0, 1}), Split::kNone);
  EXPECT_EQ(split.Of({12, 0, 1}), Split::kTrain);
}

TEST(EdgeSplitTest, NoEdgeThatTheWeightsKnowIsHeldOut) {
  for (const int64_t times_in_one : {1, 7, 30}) {
    std::vector<TypedEdge> edges = RandomEdges(0, /*with_splits=*/false);
    for (TypedEdge& edge : edges) edge.time /= times_in_one;
    for (int64_t known = 0; known <= 99 / times_in_one; ++known) {
      const EdgeSplit split = Settled(edges, {.rule = Rule::kByTime, .trained_before = known});
      EXPECT_GE(split.first_held_out_time(), known);
      for (const Split held_out : {Split::kValidation, Split::kTest}) {
        EXPECT_TRUE(std::ranges::any_of(
            edges, [&](const TypedEdge& edge) { return split.Of(edge) == held_out; }));
      }
    }
  }
}

TEST(EdgeSplitTest, ARandomSplitFollowsIdsAndNotTheNumbersOfVertices) {
  const std::vector<TypedEdge> edges = RandomEdges(0, /*with_splits=*/false);
  std::vector<uint64_t> ids(kVertices);
  std::iota(ids.begin(), ids.end(), 1000);
  const EdgeSplit split = Settled(edges, {Rule::kAtRandom}, ids);
  std::vector<TypedEdge> renumbered = edges;
  for (TypedEdge& edge : renumbered) {
    edge.source = kVertices - 1 - edge.source;
    edge.destination = kVertices - 1 - edge.destination;
  }
  std::ranges::reverse(ids);
  const EdgeSplit other = Settled(renumbered, {Rule::kAtRandom}, ids);
  for (size_t i = 0; i < edges.size(); ++i) EXPECT_EQ(split.Of(edges[i]), other.Of(renumbered[i]));
}

TEST(EdgeSplitTest, EachSplitGetsATimeHoweverUnevenTheTimesAre) {
  for (const std::array<int, 3> counts :
       {std::array{98, 1, 1}, {1, 98, 1}, {1, 1, 98}, {33, 33, 34}}) {
    std::vector<TypedEdge> edges;
    for (int year = 0; year < 3; ++year) {
      edges.insert(edges.end(), counts[year], {year, year + 1, 0, Split::kNone, 2020 + year});
    }
    const EdgeSplit split = Settled(edges, {Rule::kByTime});
    std::map<int64_t, Split> by_year;
    for (const TypedEdge& edge : edges) by_year[edge.time] = split.Of(edge);
    EXPECT_EQ(by_year,
              (std::map<int64_t, Split>{
                  {2020, Split::kTrain}, {2021, Split::kValidation}, {2022, Split::kTest}}));
  }
}

}  // namespace
}  // namespace cleave
