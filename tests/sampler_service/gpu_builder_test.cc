// The GPU's builder against the CPU's, on the simulated GPU and on a real one.

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <string>

#include "common/graph/limits.h"
#include "sampler_service/gpu/sampling_grid.h"
#include "tests/engine/host_batch.h"
#include "tests/engine/test_devices.h"

namespace cleave {
namespace {

class GpuBuilderTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { NeedDevice(GetParam()); }

  void ExpectTheCpuBatches(const TestGraph& graph, int parts, const SamplerOptions& options) {
    const VertexTable vertices = graph.LaidOut(parts, options.seed);
    const auto chunk_size = graph.size();
    SamplerOptions one_at_a_time = options;
    one_at_a_time.prefetch = {};
    SamplerGroup cpu(graph, vertices, std::vector(parts, Processor{.threads = 2}), one_at_a_time,
                     {.chunk_size = chunk_size});
    // Some jobs find most of their edges in host memory.
    const DeviceBudget budget{options.seed % 4 == 1 ? 200 : DeviceBudget::kUnlimited};
    SamplerGroup gpu(graph, vertices,
                     std::vector(parts, TestedProcessor(GetParam(), /*threads=*/1)), options,
                     {.budget = budget, .chunk_size = chunk_size});
    for (int64_t step = 0; step < options.steps * options.micro_batches; ++step) {
      ASSERT_TRUE(NextBatches(gpu) == NextBatches(cpu)) << "step " << step;
    }
    for (const BatchKind kind : {BatchKind::kValidation, BatchKind::kPrediction,
                                 BatchKind::kPredictionChunks, BatchKind::kValidationChunks}) {
      EXPECT_TRUE(NextBatches(gpu, kind) == NextBatches(cpu, kind)) << static_cast<int>(kind);
    }
  }
};

TEST_P(GpuBuilderTest, MatchesOnRandomJobs) {
  for (uint32_t seed = 0; seed < 36; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const SimulatedSchedule schedule(seed % 2 == 0 ? 0 : seed);
    std::mt19937 random(seed);
    SamplerOptions options{
        .needs = std::array{kSageNeeds, kGcnNeeds, kGatNeeds, kGinNeeds, kSageNeeds}[seed % 5],
        .fanouts = std::vector<int>(1 + random() % 3),
        .seed = seed,
        .batch_size = static_cast<int64_t>(1 + random() % 40),
        .steps = 11,
        .sampler = AllSamplers()[seed / 3 % 3],
        .micro_batches = seed % 7 == 0 ? 2 : 1,
        .prefetch = {static_cast<int>(1 + random() % kMaxGroup),
                     static_cast<int>(1 + random() % 2)}};
    options.needs.edge_ids = seed % 2 == 1;
    for (int& fanout : options.fanouts) {
      fanout = random() % 5 == 0 ? kAllNeighbors : static_cast<int>(1 + random() % 6);
    }
    const int64_t vertices = 1 + random() % 300;
    ExpectTheCpuBatches(RandomGraph(vertices, 10, seed), static_cast<int>(1 + seed % 4), options);
  }
}

TEST_P(GpuBuilderTest, MatchesOnBatchesOfManyTasks) {
  ExpectTheCpuBatches(
      RandomGraph(20000, 20, 1), 2,
      {.needs = kGcnNeeds, .fanouts = {10, 5}, .batch_size = 3000, .steps = 2, .prefetch = {2}});
}

TEST_P(GpuBuilderTest, MatchesWithoutEdgesAndWithEmptyParts) {
  ExpectTheCpuBatches(TestGraph(2, Split::kTrain), 4,
                      {.fanouts = {3, 3}, .steps = 3, .prefetch = {2}});
}

// Sources repeat, so that LABOR's keys tie, and a quarter of them weigh nothing.
TEST_P(GpuBuilderTest, MatchesOnHubs) {
  TestGraph graph = RandomGraph(200, 3, 1);
  for (const int64_t degree : {31, 32, 33, 64, 65, 1023, 1024, 1025, 1400, 5000}) {
    std::vector<int64_t>& sources = graph.in_edges[degree % 199];
    sources.resize(degree);
    for (int64_t edge = 0; edge < degree; ++edge) sources[edge] = edge * graph.size() / degree;
  }
  for (const SamplerType& sampler : AllSamplers()) {
    SCOPED_TRACE(NameOf(sampler));
    ExpectTheCpuBatches(graph, 2,
                        {.needs = kGinNeeds,
                         .fanouts = {kMaxFanout, 30},
                         .batch_size = 60,
                         .steps = 2,
                         .sampler = sampler,
                         .prefetch = {2}});
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuBuilderTest, testing::Values("simulated", "gpu"),
                         [](const auto& instance) { return instance.param; });

// Of the calling thread, while it builds a group of batches with three layers.
int64_t WaitsForGroup(int group, const SamplerOptions& options) {
  const TestGraph graph = RandomGraph(300, 10, 1);
  const Processor processor = TestedProcessor("simulated", /*threads=*/1);
  SamplerGroup samplers(graph, graph.LaidOut(1, 1), {processor}, options);
  FrontierExchange exchange(/*parts=*/1, nullptr);
  const SamplerContext context{samplers.graph(0), exchange, options, processor,
                               MakeSimulatedBuilder};
  BatchBuilder builder(context);
  std::deque<Batch> batches;
  std::vector<Draft> drafts(group);
  for (int32_t row = 0; Draft& draft : drafts) {
    draft = {&batches.emplace_back(builder.stream(), options.layers()), {row++}};
  }
  const int64_t before = CountOwnStreamWaits();
  builder.Build(BatchKind::kTraining, 0, drafts, {});
  return CountOwnStreamWaits() - before;
}

TEST(GpuBuilderWaitsTest, AreTwoForEachLayerAndOneAtTheEnd) {
  for (const int group : {1, kMaxGroup}) {
    EXPECT_EQ(WaitsForGroup(group, {.needs = kGatNeeds, .fanouts = {3, 3, 3}}), 2 * 3 + 1);
  }
  EXPECT_EQ(WaitsForGroup(1, {.needs = kRgcnNeeds,
                              .fanouts = {3, 3, 3},
                              .types = {{0, 300}, {GraphTypes::Relation()}},
                              .fanouts_by_type = {{3}, {3}, {3}}}),
            3 * 3 + 1);
}

TEST(PairSortTest, CoversJustTheBitsInUseAndRefusesMoreThan32) {
  BuilderScratch scratch(MakeStream({}));
  for (const auto& [key_count, bits] : {std::pair(1, 1), {2, 1}, {256, 8}, {257, 9}}) {
    EXPECT_EQ(PairSort(/*size=*/5, key_count, scratch).key_bits, bits);
  }
  EXPECT_THROW(PairSort(int64_t{1} << 32, 1, scratch), std::length_error);
  EXPECT_THROW(PairSort(1, int64_t{1} << 32, scratch), std::length_error);
}

}  // namespace
}  // namespace cleave
