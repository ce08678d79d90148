#include "sampler_service/sampler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "common/graph/limits.h"
#include "common/graph/waiting.h"
#include "tests/engine/host_batch.h"

namespace cleave {
namespace {

using Ids = std::vector<int64_t>;
// Each destination's sources, by stable id, in the order drawn.
using Block = std::map<int64_t, Ids>;

// Names each part's sources of a layer as its worker would come to hold them: its own rows, then
// those that its peers' shuffle indices send it.
std::vector<Ids> SourceIds(const VertexTable& vertices, const std::vector<HostBatch>& batches,
                           int layer) {
  std::vector<Ids> ids(batches.size());
  for (int part = 0; part < std::ssize(batches); ++part) {
    const Ids owned = vertices.VerticesOf(part);
    for (int32_t i = 0; i < batches[part].fragments[layer].local_sources; ++i) {
      ids[part].push_back(owned.at(batches[part].input_rows.at(i)));
    }
  }
  for (size_t from = 0; from < batches.size(); ++from) {
    const HostFragment& fragment = batches[from].fragments[layer];
    size_t next = 0;
    for (size_t to = 0; to < batches.size(); ++to) {
      EXPECT_EQ(fragment.send_counts[to], batches[to].fragments[layer].receive_counts[from]);
      for (int64_t i = 0; i < fragment.send_counts[to]; ++i) {
        ids[to].push_back(ids[from].at(fragment.send_rows.at(next++)));
      }
    }
  }
  return ids;
}

// A replica's batch by stable id, from the input layer to the targets.
std::vector<Block> Blocks(const VertexTable& vertices, const std::vector<HostBatch>& batches) {
  std::vector<Block> blocks(batches.front().fragments.size());
  for (int layer = 0; layer < std::ssize(blocks); ++layer) {
    const std::vector<Ids> ids = SourceIds(vertices, batches, layer);
    for (size_t part = 0; part < batches.size(); ++part) {
      const HostFragment& fragment = batches[part].fragments[layer];
      for (int32_t i = 0; i < fragment.destinations; ++i) {
        EXPECT_FALSE(blocks[layer].contains(ids[part][i])) << "a destination is computed twice";
        Ids& sources = blocks[layer][ids[part][i]];
        for (int64_t edge = fragment.offsets[i]; edge < fragment.offsets[i + 1]; ++edge) {
          sources.push_back(ids[part].at(fragment.sources[edge]));
        }
      }
    }
  }
  return blocks;
}

struct Sampled {
  Sampled(const TestGraph& graph, int parts, const SamplerOptions& options, int threads = 1)
      : vertices(graph.LaidOut(parts, parts + threads)),
        team(graph, vertices, std::vector(parts, Processor{.threads = threads}), options) {}

  std::vector<Block> Next(BatchKind kind = BatchKind::kTraining) {
    return Blocks(vertices, NextBatches(team, kind));
  }

  VertexTable vertices;
  SamplerTeam team;
};

std::set<int64_t> Destinations(const Block& block) {
  std::set<int64_t> vertices;
  for (const auto& [destination, sources] : block) vertices.insert(destination);
  return vertices;
}

std::set<int64_t> BothEnds(const Block& block) {
  std::set<int64_t> vertices = Destinations(block);
  for (const auto& [destination, sources] : block) vertices.insert(sources.begin(), sources.end());
  return vertices;
}

void ExpectADraw(const TestGraph& graph, ModelType model, int fanout, const Block& block) {
  for (auto [destination, drawn] : block) {
    Ids stored = graph.in_edges[destination];
    if (model != ModelType::kSage) {
      std::erase(stored, destination);
      ASSERT_EQ(std::erase(drawn, destination), 1) << "vertex " << destination << " has no loop";
    }
    std::ranges::sort(drawn);
    EXPECT_TRUE(std::ranges::includes(stored, drawn)) << "vertex " << destination;
    EXPECT_EQ(drawn.size(),
              fanout == kAllNeighbors ? stored.size() : std::min<size_t>(fanout, stored.size()));
  }
}

class SamplerTest : public testing::TestWithParam<ModelType> {
 protected:
  const TestGraph graph_ = RandomGraph(400, 12, 1);
  SamplerOptions options_{
      .model = GetParam(), .fanouts = {4, 2, 3}, .seed = 5, .batch_size = 70, .steps = 9};
};

TEST_P(SamplerTest, DrawsStoredEdgesForExactlyTheVerticesNeeded) {
  Sampled sampled(graph_, 3, options_);
  for (int64_t step = 0; step < options_.steps; ++step) {
    const std::vector<HostBatch> batches = NextBatches(sampled.team);
    const std::vector<Block> blocks = Blocks(sampled.vertices, batches);
    int64_t edges = 0;
    for (int layer = 0; layer < 3; ++layer) {
      ExpectADraw(graph_, GetParam(), options_.fanouts[2 - layer], blocks[layer]);
      if (layer > 0) {
        EXPECT_EQ(Destinations(blocks[layer - 1]), BothEnds(blocks[layer]));
      }
      for (const auto& [destination, sources] : blocks[layer]) {
        edges += std::ssize(sources) - (GetParam() == ModelType::kSage ? 0 : 1);
      }
    }
    size_t rows_loaded = 0;
    int64_t edges_counted = 0;
    for (const HostBatch& batch : batches) {
      rows_loaded += batch.input_rows.size();
      edges_counted += batch.sampled_edges;
    }
    EXPECT_EQ(rows_loaded, BothEnds(blocks.front()).size());
    EXPECT_EQ(edges_counted, edges);
  }
}

TEST_P(SamplerTest, DrawsTheSameUnderAnyLayoutAndThreads) {
  Sampled one(graph_, 1, options_);
  Sampled two(graph_, 2, options_, /*threads=*/3);
  Sampled five(graph_, 5, options_);
  for (int64_t step = 0; step < options_.steps; ++step) {
    const std::vector<Block> expected = one.Next();
    EXPECT_EQ(two.Next(), expected);
    EXPECT_EQ(five.Next(), expected);
  }
}

TEST_P(SamplerTest, ReplicasTogetherDrawWhatOneDoes) {
  Sampled whole(graph_, 1, options_);
  options_.replicas = 2;
  Sampled first(graph_, 2, options_);
  options_.replica = 1;
  Sampled second(graph_, 2, options_);
  for (int64_t step = 0; step < options_.steps; ++step) {
    std::vector<Block> joined = first.Next();
    std::vector<Block> other = second.Next();
    for (int layer = 0; layer < 3; ++layer) joined[layer].merge(other[layer]);
    EXPECT_THAT(other.back(), testing::IsEmpty()) << "both replicas have a target";
    EXPECT_EQ(joined, whole.Next());
  }
}

TEST_P(SamplerTest, EvaluationTakesEveryNeighbor) {
  Sampled sampled(graph_, 3, options_);
  const std::vector<Block> validation = sampled.Next(BatchKind::kValidation);
  EXPECT_EQ(validation.back().size(), 80);
  for (const int64_t target : Destinations(validation.back())) {
    EXPECT_EQ(graph_.splits[target], Split::kValidation);
  }
  for (const Block& block : validation) ExpectADraw(graph_, GetParam(), kAllNeighbors, block);
  EXPECT_EQ(sampled.Next(BatchKind::kPrediction).back().size(), 400);
}

INSTANTIATE_TEST_SUITE_P(, SamplerTest,
                         testing::Values(ModelType::kSage, ModelType::kGcn, ModelType::kGat));

TEST(EpochTest, EachTargetTrainsOnceInANewOrder) {
  Sampled sampled(TestGraph(4097, Split::kTrain), 4,
                  {.fanouts = {1}, .batch_size = 1024, .steps = 10});
  std::set<std::set<int64_t>> distinct_batches;
  for (int epoch = 0; epoch < 2; ++epoch) {
    std::vector<int> visits(4097);
    for (const size_t size : {1024, 1024, 1024, 1024, 1}) {
      const std::set<int64_t> targets = Destinations(sampled.Next().back());
      EXPECT_EQ(targets.size(), size);
      for (const int64_t target : targets) ++visits[target];
      distinct_batches.insert(targets);
    }
    EXPECT_THAT(visits, testing::Each(1));
  }
  EXPECT_EQ(distinct_batches.size(), 10);
}

// Draws 2 of the neighbours 0 to 3, for each of `targets` vertices in each of `steps` steps.
double ChiSquareOfPairs(int64_t targets, int64_t steps) {
  TestGraph graph(4 + targets, Split::kTrain);
  std::fill_n(graph.splits.begin(), 4, Split::kNone);
  std::fill(graph.in_edges.begin() + 4, graph.in_edges.end(), Ids{0, 1, 2, 3});
  Sampled sampled(graph, 1, {.fanouts = {2}, .batch_size = targets, .steps = steps});
  std::map<std::set<int64_t>, int> counts;
  for (int64_t step = 0; step < steps; ++step) {
    const std::vector<Block> blocks = sampled.Next();
    for (const auto& [target, pair] : blocks.back()) ++counts[{pair.begin(), pair.end()}];
  }
  EXPECT_EQ(counts.size(), 6);
  const double expected = static_cast<double>(targets * steps) / 6;
  double sum = 0;
  for (const auto& [pair, count] : counts) sum += std::pow(count - expected, 2) / expected;
  return sum;
}

TEST(UniformityTest, DegreeFourAtFanoutTwoGivesSixEqualPairs) {
  constexpr double kOneInAThousand = 20.52;  // With five degrees of freedom.
  EXPECT_LT(ChiSquareOfPairs(/*targets=*/30000, /*steps=*/1), kOneInAThousand);
  EXPECT_LT(ChiSquareOfPairs(/*targets=*/1, /*steps=*/3000), kOneInAThousand);
}

TEST(GcnWeightTest, ASampleIsScaledUpToTheWholeNeighborhood) {
  // Vertex 0 has in-degree 4 and a stored loop. Each of its neighbours has in-degree 3.
  TestGraph graph(5, Split::kNone);
  graph.splits[0] = Split::kTrain;
  graph.in_edges = {{0, 1, 2, 3, 4}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}};
  Sampled sampled(graph, 1, {.model = ModelType::kGcn, .fanouts = {2}, .steps = 1});
  const float neighbor = (4.0F / 2) / std::sqrt(4.0F * 5);
  EXPECT_THAT(NextBatches(sampled.team)[0].fragments[0].weights,
              testing::Pointwise(testing::FloatEq(), {0.2F, neighbor, neighbor}));
}

TEST(StopTest, EndsAWaitForAPeerThatNeverAnswers) {
  Sampled sampled(RandomGraph(20, 3, 1), 2, {.fanouts = {2}, .steps = 1});
  auto waiting = std::async(std::launch::async, [&] { sampled.team[0].NextTraining(); });
  sampled.team.Stop();
  EXPECT_THROW(waiting.get(), Aborted);
}

}  // namespace
}  // namespace cleave
