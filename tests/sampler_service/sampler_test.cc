#include "sampler_service/sampler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "common/graph/limits.h"
#include "common/graph/waiting.h"
#include "tests/sampler_service/blocks.h"

namespace cleave {
namespace {

void ExpectASample(const TestGraph& graph, const SamplerOptions& options, int fanout,
                   const Block& block) {
  for (auto [destination, picked] : block) {
    Ids stored = graph.in_edges[destination];
    if (ReadsWeights(options.sampler) && fanout != kAllNeighbors) {
      std::erase_if(stored, [&](int64_t source) { return graph.weight_by_source[source] == 0; });
    }
    if (options.needs != kSageNeeds) {
      std::erase(stored, destination);
      ASSERT_EQ(std::erase(picked, destination), 1) << "vertex " << destination << " has no loop";
    }
    std::ranges::sort(picked);
    EXPECT_TRUE(std::ranges::includes(stored, picked)) << "vertex " << destination;
    EXPECT_EQ(picked.size(),
              fanout == kAllNeighbors ? stored.size() : std::min<size_t>(fanout, stored.size()));
  }
}

class SamplerTest : public testing::TestWithParam<std::tuple<SamplerNeeds, std::string>> {
 protected:
  const TestGraph graph_ = RandomGraph(400, 12, 1);
  SamplerOptions options_{.needs = std::get<0>(GetParam()),
                          .fanouts = {4, 2, 3},
                          .seed = 5,
                          .batch_size = 70,
                          .steps = 9,
                          .sampler = SamplerNamed(std::get<1>(GetParam()))};
};

TEST_P(SamplerTest, SamplesStoredEdgesForExactlyTheVerticesNeeded) {
  Sampled sampled(graph_, 3, options_);
  for (int64_t step = 0; step < options_.steps; ++step) {
    const std::vector<HostBatch> batches = NextBatches(sampled.group);
    const std::vector<Block> blocks = Blocks(sampled.vertices, batches);
    int64_t edges = 0;
    for (int layer = 0; layer < 3; ++layer) {
      ExpectASample(graph_, options_, options_.fanouts[2 - layer], blocks[layer]);
      if (layer > 0) {
        EXPECT_EQ(Destinations(blocks[layer - 1]), BothEnds(blocks[layer]));
      }
      for (const auto& [destination, sources] : blocks[layer]) {
        edges += std::ssize(sources) - (options_.needs == kSageNeeds ? 0 : 1);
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

TEST_P(SamplerTest, SamplesTheSameUnderAnyLayoutAndThreads) {
  Sampled one(graph_, 1, options_);
  Sampled two(graph_, 2, options_, /*threads=*/3);
  Sampled five(graph_, 5, options_);
  for (int64_t step = 0; step < options_.steps; ++step) {
    const std::vector<Block> expected = one.Next();
    EXPECT_EQ(two.Next(), expected);
    EXPECT_EQ(five.Next(), expected);
  }
}

TEST_P(SamplerTest, ReplicasTogetherSampleWhatOneDoes) {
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
  for (const Block& block : validation) ExpectASample(graph_, options_, kAllNeighbors, block);
  EXPECT_EQ(sampled.Next(BatchKind::kPrediction).back().size(), 400);
}

TEST_P(SamplerTest, SamplesTheSameWithAnyBudgetForEdges) {
  for (const int64_t bytes : {0, 4, 1001, 5000}) {
    Sampled whole(graph_, 2, options_);
    Sampled paged(graph_, 2, options_, /*threads=*/2,
                  {.budget = {bytes, /*overflows_to_file=*/true}});
    EXPECT_NE(paged.group.graph(0).sources.view().file, nullptr);
    for (int64_t step = 0; step < 3; ++step) EXPECT_EQ(paged.Next(), whole.Next());
    EXPECT_EQ(paged.Next(BatchKind::kValidation), whole.Next(BatchKind::kValidation));
  }
}

TEST_P(SamplerTest, SamplesTheSameFromEdgesPastTwoToThe32) {
  constexpr int64_t kShift = (int64_t{1} << 32) + 5;
  Sampled near(graph_, 1, options_);
  Sampled far(graph_, 1, options_);
  GraphPart& graph = far.group.graph(0);
  TieredBytes& weights = graph.columns[kEdgeColumnIndex<edge_column::Weight>];
  for (TieredBytes* values : {&graph.sources, &weights}) {
    // The file has a hole where the earlier edges would be.
    TieredBytes moved({}, 4 * kShift + values->size(), {0, /*overflows_to_file=*/true}, 0);
    moved.Write(4 * kShift, values->view().near, values->size());
    *values = std::move(moved);
  }
  for (auto& row : std::span(graph.rows.data(), graph.rows.size())) row.first_edge += kShift;
  EXPECT_EQ(far.Next(), near.Next());
}

TEST_P(SamplerTest, MicroBatchesTogetherSampleAndCountWhatOneBatchDoes) {
  Sampled whole(graph_, 1, options_);
  options_.micro_batches = 4;
  Sampled cut(graph_, 2, options_);
  for (int64_t step = 0; step < options_.steps; ++step) {
    std::vector<Block> joined(3);
    int64_t edges = 0;
    for (int index = 0; index < 4; ++index) {
      const std::vector<HostBatch> batches = NextBatches(cut.group);
      std::vector<Block> blocks = Blocks(cut.vertices, batches);
      for (int layer = 0; layer < 3; ++layer) joined[layer].merge(blocks[layer]);
      edges += batches[0].sampled_edges + batches[1].sampled_edges;
      EXPECT_EQ(batches[1].more, index < 3);
    }
    const std::vector<HostBatch> expected = NextBatches(whole.group);
    EXPECT_EQ(joined, Blocks(whole.vertices, expected));
    EXPECT_EQ(edges, expected[0].sampled_edges);
  }
}

TEST_P(SamplerTest, EachLayerCoversTheGraphInChunksOfItsSize) {
  Sampled sampled(graph_, 3, options_, /*threads=*/1, {.chunk_size = 100});
  for (int layer = 0; layer < 2; ++layer) {
    Block covered;
    for (bool more = true; more;) {
      const std::vector<HostBatch> batches =
          NextBatches(sampled.group, BatchKind::kPredictionChunks);
      more = batches[0].more;
      Block chunk = Blocks(sampled.vertices, batches).at(0);
      EXPECT_TRUE(chunk.size() == 1 || BothEnds(chunk).size() <= 100);
      covered.merge(chunk);
      EXPECT_THAT(chunk, testing::IsEmpty()) << "a vertex is in two chunks";
    }
    EXPECT_EQ(covered.size(), 400);
    ExpectASample(graph_, options_, kAllNeighbors, covered);
  }
}

TEST_P(SamplerTest, ValidationChunksHaveJustTheValidationBatchesEdges) {
  Sampled sampled(RandomGraph(400, 2, 1), 3, options_, /*threads=*/1, {.chunk_size = 100});
  const std::vector<Block> expected = sampled.Next(BatchKind::kValidation);
  EXPECT_LT(expected[1].size(), 400);
  for (const Block& layer : expected) {
    Block covered;
    for (bool more = true; more;) {
      const std::vector<HostBatch> batches =
          NextBatches(sampled.group, BatchKind::kValidationChunks);
      more = batches[0].more;
      covered.merge(Blocks(sampled.vertices, batches).at(0));
    }
    EXPECT_EQ(covered, layer);
  }
}

TEST(SumTest, ASampleIsScaledToTheDegree) {
  TestGraph star(7, Split::kNone);
  star.in_edges[0] = {1, 2, 3, 4, 5, 6};
  star.splits[0] = Split::kTrain;
  Sampled sampled(star, 1, {.needs = kGinNeeds, .fanouts = {4}, .steps = 1});
  EXPECT_EQ(NextBatches(sampled.group)[0].fragments[0].weights, std::vector(4, 1.5F));
}

INSTANTIATE_TEST_SUITE_P(, SamplerTest,
                         testing::Combine(testing::Values(kSageNeeds, kGcnNeeds, kGatNeeds),
                                          testing::Values("neighbor", "weighted", "labor")));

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

TEST(GcnWeightTest, ASampleIsScaledUpToTheWholeNeighborhood) {
  // Vertex 0 has in-degree 4 and a stored loop. Each of its neighbours has in-degree 3.
  TestGraph graph(5, Split::kNone);
  graph.splits[0] = Split::kTrain;
  graph.in_edges = {{0, 1, 2, 3, 4}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}};
  Sampled sampled(graph, 1, {.needs = kGcnNeeds, .fanouts = {2}, .steps = 1});
  const float neighbor = (4.0F / 2) / std::sqrt(4.0F * 5);
  EXPECT_THAT(NextBatches(sampled.group)[0].fragments[0].weights,
              testing::Pointwise(testing::FloatEq(), {0.2F, neighbor, neighbor}));
}

TEST(StopTest, EndsAWaitForAPeerThatNeverAnswers) {
  Sampled sampled(RandomGraph(20, 3, 1), 2, {.fanouts = {2}, .steps = 1});
  auto waiting = std::async(std::launch::async, [&] { sampled.group[0].NextTraining(); });
  sampled.group.Stop();
  EXPECT_THROW(waiting.get(), Aborted);
}

}  // namespace
}  // namespace cleave
