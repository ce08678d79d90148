// Whole steps, on every shape of team, against a plain model and against one CPU worker.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tuple>

#include "common/graph/limits.h"
#include "tests/engine/needs_gpu.h"
#include "tests/worker/plain_model.h"
#include "tests/worker/worker_team.h"

namespace cleave {
namespace {

PlainModel::Weights ByName(const std::vector<NamedTensor>& tensors) {
  PlainModel::Weights weights;
  for (const NamedTensor& tensor : tensors) {
    weights[tensor.name].assign(tensor.values.begin(), tensor.values.end());
  }
  return weights;
}

class TrainingTest : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (on_gpus()) NeedGpu();
  }

  bool on_gpus() const { return std::get<1>(GetParam()) == "gpu"; }
  std::vector<TeamShape> Shapes() const {
    return {{1, 1, on_gpus()}, {3, 1, on_gpus()}, {1, 2, on_gpus()}, {2, 2, on_gpus()}};
  }

  std::vector<TrainingResult> TrainOn(const TeamShape& shape) const {
    const TrainerOptions options{.model = model_,
                                 .learning_rate = 0.01,
                                 .weight_decay = 1e-3,
                                 .steps = 20,
                                 .steps_per_epoch = 4,
                                 .patience = {}};
    std::vector<TrainingResult> results(int64_t{shape.parts} * shape.replicas);
    RunWorkers(graph_, features_, {model_.type, {3, 2, 2}, 1, /*batch_size=*/7, options.steps},
               shape, [&](int rank, const WorkerContext& worker) {
                 results[rank] = Train(options, worker, [](Activity, const TrainingResult&) {});
               });
    return results;
  }

  const TestGraph graph_ = RandomGraph(36, 4, 2);
  const std::vector<float> features_ = RandomValues(graph_.size() * 5, 3);
  const ModelOptions model_{.type = ModelTypeNamed(std::get<0>(GetParam())),
                            .layers = 3,
                            .features = 5,
                            .hidden = 6,
                            .classes = kTestClasses,
                            .heads = 2,
                            .dropout = 0.25,
                            .seed = 4};
  const PlainModel plain_{graph_, features_, model_};
};

TEST_P(TrainingTest, TheLossAndEveryGradientAreThePlainModels) {
  const SamplerOptions everything{model_.type, std::vector(3, kAllNeighbors), 0, graph_.size(), 1};
  for (const TeamShape& shape : Shapes()) {
    SCOPED_TRACE(testing::Message() << shape.replicas << " replicas of " << shape.parts);
    PlainModel::Weights weights;
    PlainModel::Weights gradients;
    double loss = 0;
    RunWorkers(graph_, features_, everything, shape, [&](int rank, const WorkerContext& worker) {
      Model model(model_, worker.device, worker.collectives);
      Parameters& parameters = model.parameters();
      // Biases that start at zero would put rows without input on the kink of ReLU.
      parameters.weights().Assign(RandomValues(parameters.weights().size(), 5));
      const Batch& batch = worker.batches.NextTraining();
      const Matrix logits = model.Forward(batch, worker.features, Pass::kTraining);
      model.Backward(batch, worker.task.Loss(batch, logits, parameters.Loss()));
      worker.collectives.Sum(parameters.gradients_and_loss());
      const std::vector<float> summed = parameters.gradients_and_loss().ToHost();
      worker.collectives.Finish();
      if (rank > 0) return;
      weights = ByName(parameters.Export(parameters.weights().ToHost()));
      gradients = ByName(parameters.Export(summed));
      loss = summed.back();
    });

    ExpectNear({loss}, {plain_.Loss(weights)});
    for (const auto& [name, gradient] : gradients) {
      SCOPED_TRACE(name);
      const auto loss_at = [&, changed = weights](const Values& values) mutable {
        changed[name] = values;
        return Values{plain_.Loss(changed)};
      };
      ExpectGradient(gradient, loss_at, weights[name], {1});
    }
  }
}

TEST_P(TrainingTest, AnyTeamHasOneCpuWorkersLosses) {
  const TrainingResult expected = TrainOn({})[0];
  for (const TeamShape& shape : Shapes()) {
    const TrainingResult result = TrainOn(shape)[0];
    ASSERT_EQ(result.steps.size(), 20);
    for (size_t step = 0; step < 20; ++step) {
      EXPECT_NEAR(result.steps[step].loss / expected.steps[step].loss, 1, step < 2 ? 1e-5 : 1e-2);
    }
    if (shape.replicas > 1) continue;
    EXPECT_EQ(result.counters.sampled_edges, expected.counters.sampled_edges);
    EXPECT_EQ(result.counters.feature_rows_loaded, expected.counters.feature_rows_loaded);
  }
}

TEST_P(TrainingTest, EachVertexIsPredictedOnceWithTheExportedWeights) {
  const std::vector<TrainingResult> results = TrainOn({2, 2, on_gpus()});
  const PlainModel::Rows expected = plain_.Logits(ByName(results[0].weights), Pass::kEvaluation);
  std::vector<int> predicted(graph_.size());
  for (const TrainingResult& result : results) {
    auto logits = result.predictions.logits.begin();
    for (const int64_t vertex : result.predictions.vertices) {
      ++predicted[vertex];
      ExpectNear({logits, logits + kTestClasses}, expected[vertex]);
      logits += kTestClasses;
    }
  }
  EXPECT_THAT(predicted, testing::Each(1));
}

INSTANTIATE_TEST_SUITE_P(, TrainingTest,
                         testing::Combine(testing::Values("sage", "gcn", "gat"),
                                          testing::Values("cpu", "gpu")),
                         [](const auto& instance) {
                           return std::get<0>(instance.param) + "_" + std::get<1>(instance.param);
                         });

}  // namespace
}  // namespace cleave
