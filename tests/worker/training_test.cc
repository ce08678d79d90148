// Whole steps, on every layout of workers, against a plain model and against one CPU worker.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tuple>

#include "common/graph/limits.h"
#include "common/graph/waiting.h"
#include "tests/engine/test_devices.h"
#include "tests/worker/local_workers.h"
#include "tests/worker/plain_model.h"

namespace cleave {
namespace {

// The built-in layers, and one with all the stages that they lack.
std::shared_ptr<const LayerType> TestedLayerType(const std::string& name) {
  if (name != "custom") return LayerTypeNamed(name);
  return MakeFusedLayerType(name, {FusedStages::Message::kProjected, FusedStages::Aggregation::kMax,
                                   FusedStages::Update::kConcat});
}

void ExpectTheSameLosses(const TrainingResult& result, const TrainingResult& expected) {
  ASSERT_EQ(result.steps.size(), 20);
  for (size_t step = 0; step < 20; ++step) {
    EXPECT_NEAR(result.steps[step].loss / expected.steps[step].loss, 1, step < 2 ? 1e-5 : 1e-2);
  }
}

void ExpectPlainGradients(const TestGraph& graph, const std::vector<float>& features,
                          const ModelOptions& options, const WorkerLayout& shape) {
  const SamplerOptions everything{options.Needs(), std::vector(3, kAllNeighbors), 0, graph.size(),
                                  1};
  PlainModel::Weights weights;
  PlainModel::Weights gradients;
  double loss = 0;
  RunWorkers(graph, features, everything, shape, [&](int rank, const WorkerContext& worker) {
    Model model(options, worker.device, worker.collectives);
    Parameters& parameters = model.parameters();
    // Biases that start at zero would put rows without input on the kink of ReLU.
    std::vector<float> values = RandomValues(parameters.weights().size(), 5);
    // Sums over a hub would otherwise outgrow the tolerance.
    const bool sums = FusedStagesOf(*options.type)->aggregation == FusedStages::Aggregation::kSum;
    for (float& value : values) value *= sums ? 0.3F : 1;
    parameters.weights().Assign(values);
    const Batch& batch = worker.batches.NextTraining();
    RowLoader loader(worker.device);
    const Matrix logits =
        model.Forward(batch, loader.Load(worker.features, batch), Pass::kTraining);
    model.Backward(batch, worker.task.Loss(model, batch, logits));
    worker.collectives.AllReduce(parameters.gradients_and_tallies());
    const std::vector<float> summed = parameters.gradients_and_tallies().ToHost();
    worker.collectives.Finish();
    if (rank > 0) return;
    weights = ByName(parameters.Export(parameters.weights().ToHost()));
    gradients = ByName(parameters.Export(summed));
    loss = summed[summed.size() - Parameters::kTallies];
  });

  const PlainModel plain(graph, features, options);
  ExpectNear({loss}, {plain.Loss(weights)});
  for (const auto& [name, gradient] : gradients) {
    SCOPED_TRACE(name);
    if (name.ends_with(".eps")) {
      EXPECT_EQ(gradient, Values{0});
      continue;
    }
    const auto loss_at = [&, changed = weights](const Values& values) mutable {
      changed[name] = values;
      return Values{plain.Loss(changed)};
    };
    ExpectGradient(gradient, loss_at, weights[name], {1});
  }
}

// The last rank asks to suspend after a step, and the first keeps the checkpoint.
struct Interruption {
  int64_t after_step = 0;
  std::optional<Checkpoint> checkpoint = {};
};

class Interrupter final : public TrainingObserver {
 public:
  Interrupter(Interruption& interruption, bool first, bool last)
      : interruption_(interruption), first_(first), last_(last) {}

  Request NextRequest() override {
    return last_ && ++steps_ == interruption_.after_step ? Request::kSuspend : Request::kNone;
  }
  bool SavesCheckpoints() const override { return first_; }
  void SaveCheckpoint(Checkpoint&& checkpoint, bool /*last*/) override {
    interruption_.checkpoint = std::move(checkpoint);
  }

  void Predicted(std::span<const int64_t> vertices, std::span<const float> logits) override {
    for (const int64_t vertex : vertices) {
      predictions.emplace(vertex, Values(logits.begin(), logits.begin() + kTestClasses));
      logits = logits.subspan(kTestClasses);
    }
  }

  std::multimap<int64_t, Values> predictions;

 private:
  Interruption& interruption_;
  const bool first_;
  const bool last_;
  int64_t steps_ = 0;
};

class TrainingTest : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override { NeedDevice(device()); }

  static std::string device() { return std::get<1>(GetParam()); }
  std::vector<WorkerLayout> Shapes() const {
    return {{1, 1, device()}, {3, 1, device()}, {1, 2, device()}, {2, 2, device()}};
  }

  std::vector<TrainingResult> TrainOn(const WorkerLayout& shape,
                                      const std::optional<Checkpoint>& start = {}) {
    const TrainerOptions options{
        .model = model_,
        .optimizer = {Adam(), {.learning_rate = 0.01, .weight_decay = 1e-3}},
        .steps = 20,
        .steps_per_epoch = 4,
        .patience = patience_,
        .pipelined = pipelined_,
        .exchanges_ahead = exchanges_ahead_,
        .activation_budget = shape.chunk_size > 0 ? std::optional(100) : std::nullopt};
    std::vector<TrainingResult> results(int64_t{shape.parts} * shape.replicas);
    const SamplerOptions sampling{.needs = model_.Needs(),
                                  .fanouts = {3, 2, 2},
                                  .seed = 1,
                                  .batch_size = 7,
                                  .steps = options.steps,
                                  .first_step = start ? std::ssize(start->steps) : 0,
                                  .micro_batches = micro_batches_,
                                  .prefetch = pipelined_
                                                  ? PrefetchDepth{shape.device == "cpu" ? 1 : 3, 2}
                                                  : PrefetchDepth{1, exchanges_ahead_ ? 2 : 1},
                                  .replica_shares = replica_shares_};
    predictions_.clear();
    std::mutex mutex;
    RunWorkers(graph_, features_, sampling, shape, [&](int rank, const WorkerContext& worker) {
      Interrupter observer(interruption_, rank == 0, rank == std::ssize(results) - 1);
      results[rank] = Train(options, worker, observer, start);
      const std::scoped_lock lock(mutex);
      predictions_.merge(observer.predictions);
    });
    return results;
  }

  Checkpoint SuspendAfter(int64_t step, const WorkerLayout& shape) {
    interruption_ = {step};
    EXPECT_THROW(TrainOn(shape), Suspended);
    return std::exchange(interruption_, {}).checkpoint.value();
  }

  Interruption interruption_;
  std::optional<int64_t> patience_;
  bool pipelined_ = false;
  bool exchanges_ahead_ = false;
  int64_t micro_batches_ = 1;
  std::vector<double> replica_shares_;
  std::multimap<int64_t, Values> predictions_;  // Of the latest job.
  const TestGraph graph_ = RandomGraph(36, 4, 2);
  const std::vector<float> features_ = RandomValues(graph_.size() * 5, 3);
  const ModelOptions model_{
      .type = TestedLayerType(std::get<0>(GetParam())),
      .layers = 3,
      .features = 5,
      .hidden = 6,
      .classes = kTestClasses,
      .heads = 2,
      .dropout = 0.25,
      .seed = 4,
      .recipe = std::get<0>(GetParam()) == "custom"
                    ? LayerRecipe{LayerRecipe::Norm::kLayer, LayerRecipe::Residual::kIdentity}
                    : LayerRecipe()};
  const PlainModel plain_{graph_, features_, model_};
};

TEST_P(TrainingTest, TheLossAndEveryGradientAreThePlainModels) {
  for (const WorkerLayout& shape : Shapes()) {
    SCOPED_TRACE(testing::Message() << shape.replicas << " replicas of " << shape.parts);
    ExpectPlainGradients(graph_, features_, model_, shape);
  }
}

TEST(CustomLayerTest, EveryOneHasThePlainModelsGradients) {
  const TestGraph graph = RandomGraph(9, 3, 2);
  const std::vector<float> features = RandomValues(graph.size() * 3, 3);
  for (int index = 0; const auto& [type, recipe] : AllLayers()) {
    SCOPED_TRACE(index++);
    ModelOptions model{type, 3, 3, 4, kTestClasses, 2, 0.125, index};
    model.recipe = recipe;
    for (const char* device : {"cpu", "simulated"}) {
      ExpectPlainGradients(graph, features, model, {.device = device});
    }
  }
}

TEST_P(TrainingTest, UnequalSharesHaveTheEvenOnesLosses) {
  const TrainingResult expected = TrainOn({})[0];
  // A replica may have nothing to do.
  for (const double first : {0.8, 1.0, 0.01}) {
    replica_shares_ = {first, 1 - first};
    ExpectTheSameLosses(TrainOn({2, 2, device()})[0], expected);
    EXPECT_EQ(predictions_.size(), graph_.size());
  }
}

TEST_P(TrainingTest, ACpuTrainsBesideAGpu) {
  if (device() == "cpu") GTEST_SKIP() << "is for GPUs";
  const TrainingResult expected = TrainOn({})[0];
  ExpectTheSameLosses(TrainOn({.parts = 2, .device = device(), .on_cpus = 1})[0], expected);
  ExpectTheSameLosses(TrainOn({.replicas = 2, .device = device(), .on_cpus = 1})[0], expected);
}

TEST_P(TrainingTest, AnyLayoutHasOneCpuWorkersLosses) {
  const TrainingResult expected = TrainOn({})[0];
  for (const WorkerLayout& shape : Shapes()) {
    const TrainingResult result = TrainOn(shape)[0];
    ExpectTheSameLosses(result, expected);
    if (shape.replicas > 1) continue;
    EXPECT_EQ(result.counters.sampled_edges, expected.counters.sampled_edges);
    EXPECT_EQ(result.counters.feature_rows_loaded, expected.counters.feature_rows_loaded);
  }
}

TEST_P(TrainingTest, EachVertexIsPredictedOnceWithTheExportedWeights) {
  std::optional<double> accuracy;
  for (const int64_t chunk_size : {0, 1, 25}) {
    SCOPED_TRACE(chunk_size);
    const TrainingResult result = TrainOn({2, 2, device(), 1, /*cached_rows=*/5, chunk_size})[0];
    const PlainModel::Rows expected = plain_.Logits(ByName(result.weights), Pass::kEvaluation);
    EXPECT_EQ(predictions_.size(), graph_.size());
    for (int64_t vertex = 0; vertex < graph_.size(); ++vertex) {
      ASSERT_EQ(predictions_.count(vertex), 1);
      ExpectNear(predictions_.find(vertex)->second, expected[vertex]);
    }
    ASSERT_TRUE(result.scores.test.metrics.contains("accuracy"));
    if (!accuracy) accuracy = result.scores.test.metrics.at("accuracy");
    EXPECT_EQ(result.scores.test.metrics.at("accuracy"), accuracy);
  }
}

TEST_P(TrainingTest, CachesOfNoRowOneRowAllAndTwiceAllChangeNoBit) {
  const TrainingResult expected = TrainOn({1, 1, device()})[0];
  const auto predictions = predictions_;
  for (const int64_t rows : {0L, 1L, graph_.size(), 2 * graph_.size()}) {
    EXPECT_EQ(ByName(TrainOn({1, 1, device(), 1, rows})[0].weights), ByName(expected.weights));
    EXPECT_EQ(predictions_, predictions) << rows;
  }
}

TEST_P(TrainingTest, MicroBatchesHaveTheWholeBatchesLosses) {
  const TrainingResult expected = TrainOn({})[0];
  // Some of nine micro-batches are empty.
  for (const int64_t micro_batches : {2, 9}) {
    micro_batches_ = micro_batches;
    const TrainingResult result = TrainOn({2, 1, device()})[0];
    ExpectTheSameLosses(result, expected);
    EXPECT_EQ(result.counters.sampled_edges, expected.counters.sampled_edges);
  }
}

TEST_P(TrainingTest, PipeliningChangesNoBitAndSuspendsAStepLater) {
  const WorkerLayout shape{2, 1, device(), 1, /*cached_rows=*/3};
  const TrainingResult expected = TrainOn(shape)[0];
  pipelined_ = true;
  const Checkpoint checkpoint = SuspendAfter(5, shape);
  EXPECT_EQ(checkpoint.steps.size(), 6);
  const TrainingResult result = TrainOn(shape, checkpoint)[0];
  EXPECT_TRUE(
      std::ranges::equal(result.steps, expected.steps, {}, &StepRecord::loss, &StepRecord::loss));
  EXPECT_EQ(ByName(result.weights), ByName(expected.weights));
  EXPECT_EQ(result.counters.sampled_edges, expected.counters.sampled_edges);
}

TEST_P(TrainingTest, ExchangingInputsAStepAheadChangesNoBit) {
  if (TestedProcessor(device(), 1).capabilities().supports_nccl) GTEST_SKIP() << "is for Gloo";
  const WorkerLayout shape{3, 1, device(), 1, /*cached_rows=*/3};
  const TrainingResult expected = TrainOn(shape)[0];
  exchanges_ahead_ = true;
  // It suspends with an exchange under way.
  const TrainingResult result = TrainOn(shape, SuspendAfter(6, shape))[0];
  EXPECT_TRUE(
      std::ranges::equal(result.steps, expected.steps, {}, &StepRecord::loss, &StepRecord::loss));
  EXPECT_EQ(ByName(result.weights), ByName(expected.weights));
  EXPECT_EQ(result.counters.bytes_exchanged, expected.counters.bytes_exchanged);
}

TEST(ExchangingAhead, TakesABatchBeforeTheStepBeforeHasEnded) {
  struct StepCounter final : TrainingObserver {
    void AfterStep(const History& /*so_far*/, const StepCost& /*cost*/) override { ++steps; }
    int steps = 0;
  };
  const TestGraph graph = RandomGraph(36, 4, 2);
  const TrainerOptions options{.model = {LayerTypeNamed("sage"), 1, 3, 4, kTestClasses},
                               .steps = 4,
                               .epochs_per_validation = 0,
                               .exchanges_ahead = true};
  // The sampler has a batch too few, which shows when the trainer asks for it.
  const SamplerOptions sampling{.needs = options.model.Needs(),
                                .fanouts = {2},
                                .batch_size = 7,
                                .steps = 3,
                                .prefetch = {1, 2}};
  RunWorkers(graph, RandomValues(graph.size() * 3, 3), sampling, {.parts = 2},
             [&](int /*rank*/, const WorkerContext& worker) {
               StepCounter counter;
               EXPECT_THROW(Train(options, worker, counter), std::out_of_range);
               EXPECT_EQ(counter.steps, 2);
               worker.collectives.Finish();
             });
}

TEST_P(TrainingTest, GoingOnFromAnyStepChangesNoBit) {
  patience_ = 2;
  const WorkerLayout shape{2, 1, device()};
  const TrainingResult expected = TrainOn(shape)[0];
  for (int64_t step = 1; step < std::ssize(expected.steps); step += 3) {
    SCOPED_TRACE(step);
    const Checkpoint checkpoint = SuspendAfter(step, shape);
    ASSERT_EQ(std::ssize(checkpoint.steps), step);
    const TrainingResult result = TrainOn(shape, checkpoint)[0];
    EXPECT_TRUE(
        std::ranges::equal(result.steps, expected.steps, {}, &StepRecord::loss, &StepRecord::loss));
    EXPECT_EQ(result.best_step, expected.best_step);
    EXPECT_EQ(ByName(result.weights), ByName(expected.weights));
    EXPECT_EQ(result.counters.bytes_exchanged, expected.counters.bytes_exchanged);
  }
}

TEST_P(TrainingTest, ACheckpointServesAnotherLayout) {
  const TrainingResult expected = TrainOn({3, 1, device()})[0];
  const TrainingResult result = TrainOn({}, SuspendAfter(9, {3, 1, device()}))[0];
  ASSERT_EQ(result.steps.size(), 20);
  for (size_t step = 9; step < 20; ++step) {
    EXPECT_NEAR(result.steps[step].loss / expected.steps[step].loss, 1, step < 11 ? 1e-5 : 1e-2);
  }
  EXPECT_EQ(result.counters.sampled_edges, expected.counters.sampled_edges);
}

INSTANTIATE_TEST_SUITE_P(, TrainingTest,
                         testing::Combine(testing::Values("sage", "gcn", "gat", "gin", "custom"),
                                          testing::Values("cpu", "simulated", "gpu")),
                         [](const auto& instance) {
                           return std::get<0>(instance.param) + "_" + std::get<1>(instance.param);
                         });

}  // namespace
}  // namespace cleave
