// Recipes, GATv2 and edge features give one CPU worker's losses on every device and layout.
// tests/cluster/test_recipes.py compares that worker with PyTorch.

#include <gtest/gtest.h>

#include <map>
#include <tuple>

#include "tests/engine/test_devices.h"
#include "tests/worker/local_workers.h"

namespace cleave {
namespace {

constexpr int64_t kRecipeEdgeWidth = 3;

ModelOptions ModelWithRecipe(const std::string& name) {
  using Recipe = LayerRecipe;
  ModelOptions model{.type = LayerTypeNamed(name == "pre_norm" ? "sage" : name),
                     .layers = 2,
                     .features = 5,
                     .hidden = 8,
                     .classes = kTestClasses,
                     .heads = 2,
                     .dropout = 0.25,
                     .input_widths = {5},
                     .source_types = {0},
                     .edge_width = kRecipeEdgeWidth};
  if (name == "sage") model.recipe = {Recipe::Norm::kBatch, Recipe::Residual::kLinear};
  if (name == "pre_norm") {
    model.recipe = {Recipe::Norm::kBatch, Recipe::Residual::kNone, Recipe::Activation::kGelu, true};
    model.input_layer = model.output_layer = EndLayer();
  }
  return model;
}

// Every worker gets the whole graph's edges, of which it reads only its own.
EdgeTable RandomEdgeTable(const TestGraph& graph, const std::shared_ptr<Stream>& stream) {
  EdgeTable table(stream);
  std::vector<int32_t> first_rows;
  table.rows = 1;
  for (const std::vector<int64_t>& sources : graph.in_edges) {
    first_rows.push_back(static_cast<int32_t>(table.rows));
    table.rows += std::ssize(sources);
  }
  table.width = kRecipeEdgeWidth;
  table.first_rows.Assign(first_rows);
  table.inputs.Assign(RandomValues(table.rows * table.width, 9));
  return table;
}

class LogitsKeeper final : public TrainingObserver {
 public:
  void Predicted(std::span<const int64_t> vertices, std::span<const float> rows) override {
    for (size_t i = 0; i < vertices.size(); ++i) first_logits[vertices[i]] = rows[i * kTestClasses];
  }

  std::map<int64_t, float> first_logits;
};

class RecipeTest : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  struct Outcome {
    std::vector<StepRecord> steps;
    std::map<int64_t, float> first_logits;
  };

  void SetUp() override { NeedDevice(std::get<1>(GetParam())); }

  static Outcome TrainOn(const WorkerLayout& shape) {
    const TestGraph graph = RandomGraph(36, 4, 2);
    const TrainerOptions options{
        .model = ModelWithRecipe(std::get<0>(GetParam())),
        .optimizer = {AdamW(), {0.01, 0.1}, {RateSchedule::Decay::kCosine, 2, 8}, 0.5},
        .steps = 8,
        .steps_per_epoch = 4,
        .epochs_per_validation = 100,
        .activation_budget = shape.chunk_size > 0 ? std::optional(100) : std::nullopt};
    SamplerOptions sampling{.needs = options.model.Needs(),
                            .fanouts = {3, 2},
                            .batch_size = 7,
                            .steps = options.steps,
                            .types = {{0, 36}, {{}}}};
    if (sampling.needs.relational) sampling.fanouts_by_type = {{3}, {2}};
    Outcome outcome;
    std::mutex mutex;
    RunWorkers(graph, RandomValues(graph.size() * 5, 3), sampling, shape,
               [&](int /*rank*/, WorkerContext worker) {
                 const EdgeTable edges = RandomEdgeTable(graph, worker.device.stream());
                 worker.resources.edges = &edges;
                 LogitsKeeper keeper;
                 const TrainingResult result = Train(options, worker, keeper);
                 const std::scoped_lock lock(mutex);
                 outcome.steps = result.steps;
                 outcome.first_logits.merge(keeper.first_logits);
               });
    return outcome;
  }
};

TEST_P(RecipeTest, EveryLayoutTrainsAndPredictsAsOneCpuWorker) {
  const Outcome expected = TrainOn({});
  ASSERT_EQ(expected.first_logits.size(), 36);
  WorkerLayout chunked{2, 1, std::get<1>(GetParam())};
  chunked.chunk_size = 20;
  for (const WorkerLayout& shape : {WorkerLayout{4, 1, chunked.device}, chunked}) {
    const Outcome outcome = TrainOn(shape);
    ASSERT_EQ(outcome.steps.size(), 8);
    for (size_t step = 0; step < 8; ++step) {
      EXPECT_NEAR(outcome.steps[step].loss / expected.steps[step].loss, 1, step < 2 ? 1e-5 : 1e-3);
    }
    for (const auto& [vertex, logit] : expected.first_logits) {
      EXPECT_NEAR(outcome.first_logits.at(vertex), logit, 1e-2);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, RecipeTest,
                         testing::Combine(testing::Values("sage", "pre_norm", "gat", "gatv2",
                                                          "rgat"),
                                          testing::Values("cpu", "simulated", "gpu")),
                         [](const auto& instance) {
                           return std::get<0>(instance.param) + "_" + std::get<1>(instance.param);
                         });

}  // namespace
}  // namespace cleave
