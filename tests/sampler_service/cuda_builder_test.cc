// The CUDA builder against the CPU builder: its source on the host everywhere, and itself on a GPU.

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "common/graph/limits.h"
#include "tests/engine/host_batch.h"
#include "tests/engine/needs_gpu.h"

namespace cleave {
namespace {

class CudaBuilderTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (on_gpu()) NeedGpu();
  }

  bool on_gpu() const { return GetParam() == "gpu"; }

  void ExpectTheCpuBatches(const TestGraph& graph, int parts, const SamplerOptions& options) {
    const VertexTable vertices = graph.LaidOut(parts, options.seed);
    const auto chunk_size = graph.size();
    SamplerOptions one_at_a_time = options;
    one_at_a_time.prefetch = {};
    SamplerGroup cpu(graph, vertices, std::vector(parts, Processor{.threads = 2}), one_at_a_time,
                     {.chunk_size = chunk_size});
    // Some jobs find most of their edges in host memory.
    const DeviceBudget budget{options.seed % 4 == 1 ? 200 : DeviceBudget::kUnlimited};
    SamplerGroup cuda(graph, vertices, std::vector(parts, CpuOrGpu(on_gpu(), /*threads=*/1)),
                      options, {.budget = budget, .chunk_size = chunk_size},
                      on_gpu() ? BuilderFactory() : MakeCudaBuilderOnHost);
    for (int64_t step = 0; step < options.steps * options.micro_batches; ++step) {
      ASSERT_TRUE(NextBatches(cuda) == NextBatches(cpu)) << "step " << step;
    }
    for (const BatchKind kind : {BatchKind::kValidation, BatchKind::kPrediction,
                                 BatchKind::kPredictionChunks, BatchKind::kValidationChunks}) {
      EXPECT_TRUE(NextBatches(cuda, kind) == NextBatches(cpu, kind)) << static_cast<int>(kind);
    }
  }
};

TEST_P(CudaBuilderTest, MatchesOnRandomJobs) {
  for (uint32_t seed = 0; seed < 36; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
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

TEST_P(CudaBuilderTest, MatchesOnBatchesOfManyTasks) {
  ExpectTheCpuBatches(
      RandomGraph(20000, 20, 1), 2,
      {.needs = kGcnNeeds, .fanouts = {10, 5}, .batch_size = 3000, .steps = 2, .prefetch = {2}});
}

TEST_P(CudaBuilderTest, MatchesWithoutEdgesAndWithEmptyParts) {
  ExpectTheCpuBatches(TestGraph(2, Split::kTrain), 4,
                      {.fanouts = {3, 3}, .steps = 3, .prefetch = {2}});
}

INSTANTIATE_TEST_SUITE_P(, CudaBuilderTest, testing::Values("host", "gpu"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
