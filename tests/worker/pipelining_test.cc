// A worker that queues a step ahead, on the simulated GPU, where a missing wait changes the result.
// It works alone, since Gloo would wait for the stream at every collective.

#include <gtest/gtest.h>

#include "tests/worker/local_workers.h"
#include "tests/worker/plain_model.h"
#include "worker/tasks/link_prediction.h"

namespace cleave {
namespace {

struct StallCounter final : TrainingObserver {
  void AfterStep(const History& /*so_far*/, const StepCost& /*cost*/) override {
    frees.push_back(CountSimulatedStalls().frees);
    stream_waits.push_back(CountOwnStreamWaits());
  }

  std::vector<int64_t> frees;
  std::vector<int64_t> stream_waits;
};

// The parameter is the job: a type of layer, `weighted` messages, or `links` between vertices with
// learned embeddings.
class PipeliningTest : public testing::TestWithParam<std::string> {
 protected:
  static constexpr int64_t kSteps = 12;
  static constexpr int64_t kFeatures = 4;

  static bool links() { return GetParam() == "links"; }

  ModelOptions ModelOfJob() const {
    const bool weighted = GetParam() == "weighted";
    return {.type = LayerTypeNamed(links() || weighted ? "sage" : GetParam()),
            .layers = 2,
            .features = kFeatures,
            .hidden = 8,
            .classes = kTestClasses,
            .heads = 2,
            .dropout = 0.25,
            .input_widths = {kFeatures},
            .source_types = {0},
            .edge_weights = weighted,
            .learns_inputs = links()};
  }

  ScanEdges Scan() const {
    return [this](const TakeEdge& take) {
      for (int32_t vertex = 0; vertex < graph_.size(); ++vertex) {
        for (const int64_t source : graph_.in_edges[vertex]) {
          take({static_cast<int32_t>(source), vertex, 0, Split::kTrain});
        }
      }
    };
  }

  SamplerOptions SamplingOf(const TrainerOptions& options, const EdgeSplit& split) const {
    SamplerOptions sampling{.needs = options.model.Needs(),
                            .fanouts = {3, 2},
                            .batch_size = 20,
                            .steps = kSteps,
                            .micro_batches = micro_batches_,
                            .types = split.types(),
                            .learns_inputs = links()};
    const bool selective = links() || sampling.needs.relational || sampling.needs.edge_weights;
    if (selective) sampling.fanouts_by_type = {{3}, {2}};
    if (options.pipelined) sampling.prefetch = {selective ? 1 : 2, 2};
    if (links()) sampling.links.training = std::make_shared<TrainingEdges>(split, Scan());
    return sampling;
  }

  TrainingResult TrainLinks(const TrainerOptions& options, const WorkerContext& worker,
                            const EdgeSplit& split) {
    const auto vertices = static_cast<int32_t>(graph_.size());
    const LearnedRows learned({{{"embeddings", 0, 0, vertices}}, kFeatures}, graph_.LaidOut(1, 1),
                              0);
    RowStore inputs(worker.device.processor(), vertices, {kFeatures}, {embedding_budget_});
    learned.Initialize({}, LearnedRows::Missing::kRandom, inputs);
    Embeddings embeddings(worker.device, learned, inputs, options.optimizer, embedding_budget_);
    LinkPrediction task(worker.device, worker.collectives, LinkLossOptions(),
                        LinkQueries(split, Scan(), 1), /*reports_ranks=*/false, {});
    TrainingResult result = Train(
        options, {worker.device, worker.collectives, worker.batches, task, inputs, &embeddings},
        stalls_);
    NamedTensor& table = result.weights.emplace_back(NamedTensor{"embeddings", {}, {}});
    embeddings.Export([&](std::span<const float> records) {
      table.values.insert(table.values.end(), records.begin(), records.end());
    });
    return result;
  }

  // Most features are not cached, so a second stream loads them.
  TrainingResult TrainJob(const std::string& device, bool pipelined) {
    const TrainerOptions options{.model = ModelOfJob(),
                                 .optimizer = {Adam(), {.learning_rate = 0.01}},
                                 .steps = kSteps,
                                 .epochs_per_validation = 0,
                                 .patience = std::nullopt,
                                 .pipelined = pipelined};
    EdgeSplit split({{0, static_cast<int32_t>(graph_.size())}, {{}}}, {true}, {});
    split.Settle(Scan());
    stalls_ = {};
    TrainingResult result;
    RunWorkers(graph_, RandomValues(graph_.size() * kFeatures, 2), SamplingOf(options, split),
               {.device = device, .cached_rows = 9}, [&](int, const WorkerContext& worker) {
                 result =
                     links() ? TrainLinks(options, worker, split) : Train(options, worker, stalls_);
               });
    return result;
  }

  static Values LossesOf(const TrainingResult& result) {
    Values losses;
    for (const StepRecord& step : result.steps) losses.push_back(step.loss);
    return losses;
  }

  void ExpectTheSameBitsInEveryOrder(const TrainingResult& expected, bool pipelined) {
    for (uint32_t seed = 0; seed < 24; ++seed) {
      const SimulatedSchedule schedule(seed);
      const TrainingResult result = TrainJob("simulated", pipelined);
      ASSERT_EQ(LossesOf(result), LossesOf(expected)) << "seed " << seed;
      ASSERT_EQ(ByName(result.weights), ByName(expected.weights)) << "seed " << seed;
    }
  }

  const TestGraph graph_ = RandomGraph(100, 5, 1);
  int64_t micro_batches_ = 1;
  int64_t embedding_budget_ = DeviceBudget::kUnlimited;
  StallCounter stalls_;
};

TEST_P(PipeliningTest, NoOrderOfTheStreamsChangesABit) {
  const TrainingResult expected = TrainJob("simulated", /*pipelined=*/false);
  ExpectNear(LossesOf(expected), LossesOf(TrainJob("cpu", /*pipelined=*/false)));
  ExpectTheSameBitsInEveryOrder(expected, /*pipelined=*/true);
}

TEST_P(PipeliningTest, ASteadyStepNeitherFreesNorWaitsForItsStream) {
  TrainJob("simulated", /*pipelined=*/true);
  ASSERT_EQ(stalls_.frees.size(), kSteps);
  EXPECT_GT(stalls_.stream_waits.front(), 0) << "the counter sees nothing";
  EXPECT_EQ(stalls_.stream_waits.back(), stalls_.stream_waits.front());
  EXPECT_EQ(stalls_.frees.back(), stalls_.frees.front());
}

INSTANTIATE_TEST_SUITE_P(, PipeliningTest,
                         testing::Values("sage", "gat", "rgat", "weighted", "links"),
                         [](const auto& instance) { return instance.param; });

using LinkPipeliningTest = PipeliningTest;

TEST_P(LinkPipeliningTest, NoOrderOfTheStreamsChangesABitOfPagedEmbeddings) {
  const TrainingResult expected = TrainJob("simulated", /*pipelined=*/false);
  embedding_budget_ = 20 * kFeatures * sizeof(float);
  ExpectTheSameBitsInEveryOrder(expected, /*pipelined=*/true);
}

INSTANTIATE_TEST_SUITE_P(, LinkPipeliningTest, testing::Values("links"));

using PlainPipeliningTest = PipeliningTest;

TEST_P(PlainPipeliningTest, NoOrderOfTheStreamsChangesABitOfMicroBatches) {
  micro_batches_ = 3;
  ExpectTheSameBitsInEveryOrder(TrainJob("simulated", /*pipelined=*/false), /*pipelined=*/false);
}

// What was never written is a NaN.
TEST_P(PlainPipeliningTest, WithoutEitherKindOfEventWaitTheLossIsLost) {
  using Fault = SimulatedSchedule::Fault;
  for (const Fault fault : {Fault::kIgnoresWaitEvent, Fault::kIgnoresSynchronizeEvent}) {
    const SimulatedSchedule schedule(0, fault);
    EXPECT_THROW(TrainJob("simulated", /*pipelined=*/true), Diverged);
  }
}

INSTANTIATE_TEST_SUITE_P(, PlainPipeliningTest, testing::Values("sage"));

}  // namespace
}  // namespace cleave
