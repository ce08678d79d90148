// Each way of running a model on every neighbour, against the plain model.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <random>

#include "common/model/column_slices.h"
#include "tests/engine/test_devices.h"
#include "tests/worker/local_workers.h"
#include "tests/worker/plain_model.h"
#include "worker/sliced_inference.h"

namespace cleave {
namespace {

using Compute = std::function<void(Inference&, const TakeOutputs&)>;

void EveryVertex(Inference& inference, const TakeOutputs& take) {
  inference.Layerwise(BatchKind::kPrediction, take);
}

class InferenceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { NeedDevice(device()); }

  static std::string device() { return GetParam(); }

  // Checks each row that `compute` hands over, and returns their vertices, sorted.
  std::vector<int64_t> Check(const ModelOptions& options, const WorkerLayout& shape,
                             const Compute& compute) {
    std::mutex mutex;
    std::vector<int64_t> seen;
    const SamplerOptions sampling{
        .needs = options.Needs(), .fanouts = std::vector(options.layers, 1), .finished = finished_};
    RunWorkers(graph_, features_, sampling, shape, [&](int /*rank*/, const WorkerContext& worker) {
      Model model(options, worker.device, worker.collectives);
      Parameters& parameters = model.parameters();
      std::vector<float> weights = RandomValues(parameters.weights().size(), 5);
      for (float& weight : weights) weight *= 0.3F;
      parameters.weights().Assign(weights);
      PlainModel::Rows hidden;
      const PlainModel::Rows logits =
          PlainModel(graph_, features_, options)
              .Logits(ByName(parameters.Export(weights)), Pass::kEvaluation, &hidden);
      const auto check = [&](std::span<const int64_t> vertices, std::span<const float> rows) {
        const std::scoped_lock lock(mutex);
        for (const int64_t vertex : vertices) {
          Values expected = logits[vertex];
          std::ranges::copy((options.layers > 1 ? hidden : logits)[vertex],
                            std::back_inserter(expected));
          ExpectNear({rows.begin(), rows.begin() + std::ssize(expected)}, expected);
          rows = rows.subspan(expected.size());
          seen.push_back(vertex);
        }
      };
      RowLoader loader(worker.device);
      Inference inference(worker.device, model, loader, worker.features, worker.batches,
                          shape.chunk_size > 0 ? std::optional(200) : std::nullopt);
      const auto take = [&](const TargetOutputs& outputs) {
        inference.ToHost(outputs, true, check);
      };
      if (slices_) {
        SlicedInference(worker.device, model, worker.features, *slices_)
            .Run(worker.batches, BatchKind::kPredictionChunks,
                 [&](const Batch& batch, Matrix out, SourceRows in) {
                   take({batch, out, options.layers > 1 ? in : SourceRows::Of(out)});
                 });
      } else {
        compute(inference, take);
      }
      worker.collectives.Finish();
    });
    std::ranges::sort(seen);
    return seen;
  }

  std::vector<int64_t> Where(const std::function<bool(int64_t)>& wanted) const {
    std::vector<int64_t> vertices(graph_.size());
    std::iota(vertices.begin(), vertices.end(), 0);
    std::erase_if(vertices, std::not_fn(wanted));
    return vertices;
  }

  // Workers take runs of seven vertices from one queue.
  Compute ByHalos() const {
    return [taken = std::make_shared<std::atomic<int32_t>>(),
            size = static_cast<int32_t>(graph_.size())](Inference& inference,
                                                        const TakeOutputs& take) {
      const auto next = [&]() -> std::optional<std::vector<int32_t>> {
        const int32_t first = taken->fetch_add(7);
        if (first >= size) return std::nullopt;
        std::vector<int32_t> part(std::min(7, size - first));
        std::iota(part.rbegin(), part.rend(), first);
        return part;
      };
      inference.ByHalos(next, take);
    };
  }

  // The first layer and the last transform their rows first, and the one between does not.
  static ModelOptions Shaped(std::shared_ptr<const LayerType> type, int layers) {
    return {std::move(type), layers, kFeatures, 4, kTestClasses, 2};
  }

  static constexpr int64_t kFeatures = 7;
  const TestGraph graph_ = RandomGraph(40, 2, 2);
  const std::vector<float> features_ = RandomValues(graph_.size() * kFeatures, 3);
  const std::vector<int64_t> all_ = Where([](int64_t) { return true; });
  std::vector<bool> finished_;
  std::optional<SlicedInference::Plan> slices_;  // If set, Check runs that in place of `compute`.
};

TEST_P(InferenceTest, EveryLayerHasThePlainValuesEachWay) {
  for (int index = 0; const auto& [type, recipe] : AllLayers()) {
    SCOPED_TRACE(index);
    ModelOptions model = Shaped(type, 1 + index++ % 4);
    model.recipe = recipe;
    EXPECT_EQ(Check(model, {1, 1, device()}, EveryVertex), all_);
    EXPECT_EQ(Check(model, {1, 1, device(), 1, /*cached_rows=*/5, /*chunk_size=*/30}, EveryVertex),
              all_);
    EXPECT_EQ(Check(model, {1, 1, device(), 1, /*cached_rows=*/index % 2 * 100L}, ByHalos()), all_);
  }
}

TEST_P(InferenceTest, SeveralWorkersComputeEachVertexOnce) {
  for (const char* type : {"sage", "gcn", "gat", "gin"}) {
    const ModelOptions model = Shaped(LayerTypeNamed(type), 3);
    EXPECT_EQ(Check(model, {3, 1, device()}, EveryVertex), all_);
    EXPECT_EQ(Check(model, {2, 2, device(), 1, 5, /*chunk_size=*/30}, EveryVertex), all_);
    EXPECT_EQ(Check(model, {1, 3, device()}, ByHalos()), all_);
  }
}

TEST_P(InferenceTest, SlicesOfColumnsHaveThePlainValues) {
  if (device() != "cpu") GTEST_SKIP() << "only a CPU slices";
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  for (int index = 0; const auto& [type, recipe] : AllLayers()) {
    ModelOptions model = Shaped(type, up_to(4));
    model.recipe = recipe;
    // The first layer widens its rows, or narrows them.
    model.hidden = up_to(2) == 1 ? 4 : 9;
    if (!AggregatesByColumn(model)) continue;
    SCOPED_TRACE(index++);
    slices_ = {up_to(9), /*spare_width=*/up_to(40), {up_to(20), up_to(100)}};
    const bool resumes = index % 3 == 0;
    const auto is_left = [&](int64_t vertex) { return !resumes || vertex % 9 == 4; };
    finished_.clear();
    for (int64_t vertex = 0; resumes && vertex < graph_.size(); ++vertex) {
      finished_.push_back(!is_left(vertex));
    }
    const int parts = index % 4 == 0 ? 3 : 1;
    const int replicas = index % 5 == 0 ? 2 : 1;
    EXPECT_EQ(Check(model, {parts, replicas, device(), 1, up_to(40), /*chunk_size=*/12}, nullptr),
              Where(is_left));
  }
}

TEST_P(InferenceTest, AValidationOfAllTargetsServesThePrediction) {
  for (const bool reuses : {false, true}) {
    const auto ahead = [&](Inference& inference, const TakeOutputs& take) {
      inference.Layerwise(BatchKind::kValidation, take);
      inference.ValidateOnAllTargets();
      inference.Layerwise(BatchKind::kValidation, take);
      if (reuses) inference.ReuseValidation();
      EveryVertex(inference, take);
    };
    const auto seen = Check(Shaped(LayerTypeNamed("sage"), 3), {2, 1, device()}, ahead);
    for (const int64_t vertex : all_) {
      EXPECT_EQ(std::ranges::count(seen, vertex),
                graph_.splits[vertex] == Split::kValidation ? 3 : 2);
    }
  }
}

TEST_P(InferenceTest, NoOrderOfTheStreamsChangesAValue) {
  if (device() != "simulated") GTEST_SKIP() << "is for the simulated GPU";
  const ModelOptions model = Shaped(LayerTypeNamed("sage"), 3);
  for (uint32_t seed = 1; seed <= 8; ++seed) {
    SCOPED_TRACE(seed);
    const SimulatedSchedule schedule(seed);
    EXPECT_EQ(Check(model, {1, 1, device(), 1, 5, /*chunk_size=*/30}, EveryVertex), all_);
    EXPECT_EQ(Check(model, {1, 1, device(), 1, 5}, ByHalos()), all_);
  }
}

TEST_P(InferenceTest, OnlyUnfinishedVerticesAreHandedOver) {
  for (int64_t vertex = 0; vertex < graph_.size(); ++vertex) finished_.push_back(vertex % 9 != 4);
  for (const int64_t chunk_size : {0, 30}) {
    EXPECT_EQ(
        Check(Shaped(LayerTypeNamed("sage"), 3), {2, 1, device(), 1, 5, chunk_size}, EveryVertex),
        Where([](int64_t vertex) { return vertex % 9 == 4; }));
  }
}

TEST_P(InferenceTest, ValidationCanBeRepeatedBeforeThePrediction) {
  const auto twice_then_all = [](Inference& inference, const TakeOutputs& take) {
    inference.Layerwise(BatchKind::kValidation, take);
    inference.Layerwise(BatchKind::kValidation, take);
    EveryVertex(inference, take);
  };
  for (const int64_t chunk_size : {0, 30}) {
    const auto seen =
        Check(Shaped(LayerTypeNamed("gcn"), 3), {2, 1, device(), 1, 5, chunk_size}, twice_then_all);
    for (const int64_t vertex : all_) {
      EXPECT_EQ(std::ranges::count(seen, vertex),
                graph_.splits[vertex] == Split::kValidation ? 3 : 1);
    }
  }
}

TEST_P(InferenceTest, AFewVerticesAtATimeAndNoneThatIsUnknownOrRepeated) {
  const auto few = [](Inference& inference, const TakeOutputs& take) {
    inference.ComputeWithHalo(std::vector{9, 0}, take);
    EXPECT_THROW(inference.ComputeWithHalo(std::vector{40}, take), std::invalid_argument);
    EXPECT_THROW(inference.ComputeWithHalo(std::vector{3, 3}, take), std::invalid_argument);
    inference.ComputeWithHalo(std::vector{21}, take);
  };
  EXPECT_THAT(Check(Shaped(LayerTypeNamed("gat"), 2), {1, 1, device()}, few),
              testing::ElementsAre(0, 9, 21));
}

INSTANTIATE_TEST_SUITE_P(, InferenceTest, testing::Values("cpu", "simulated", "gpu"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
