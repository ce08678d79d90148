// The Layer interface, with a layer that is not one of the fused family.

#include "worker/models/layer.h"

#include <gtest/gtest.h>

#include "common/graph/limits.h"
#include "tests/worker/local_workers.h"
#include "tests/worker/plain_model.h"

namespace cleave {
namespace {

// A vertex's own row gates the mean of its neighbours': (W mean) * (G own) + bias.
class GatedType final : public LayerType {
 public:
  std::string_view name() const override { return "gated"; }

  void DeclareParameters(const ModelOptions& model, int index,
                         ParameterLayout& layout) const override {
    const int64_t in = model.InWidth(index);
    const int64_t out = model.OutWidth(index);
    for (const char* name : {"lin.weight", "gate.weight"}) {
      layout.Declare({ConvPrefix(index) + name, {out, in}, layout.Allocate(out, in), 1});
    }
    layout.Declare({ConvPrefix(index) + "bias", {out}, layout.Allocate(1, out), 1});
  }

  LayerFootprint Footprint(const ModelOptions& /*model*/, int /*index*/) const override {
    return {};
  }
};

class GatedLayer final : public Layer {
 public:
  explicit GatedLayer(const LayerSetup& setup) : setup_(setup), device_(setup.device) {}

  void Forward(const Fragment& fragment, const LayerInput& in, Pass /*pass*/,
               const DropoutMasks& masks, Matrix out) override {
    mean_ = Shape(mean_buffer_, out.rows, setup_.in_width());
    own_ = Shape(own_buffer_, out.rows, setup_.in_width());
    message_ = Shape(message_buffer_, out.rows, out.columns);
    gate_ = Shape(gate_buffer_, out.rows, out.columns);
    out_ = out;
    dropout_ = masks.dropout;
    device_.RunFused(FusedOperations{Aggregate{Edges::Of(fragment), {}, in.messages, mean_},
                                     GatherRows{in.own, nullptr, 0, own_},
                                     MatMul{mean_, Transposed(Weights("lin.weight")), message_},
                                     MatMul{own_, Transposed(Weights("gate.weight")), gate_},
                                     MultiplyElements{message_, gate_, out}});
    const float* bias = Weights("bias").data;
    if (setup_.is_bare()) {
      device_.Run(AddBias{bias, out});
    } else {
      device_.Run(Activate{bias, masks.dropout, masks.random, masks.vertex_ids, out});
    }
  }

  void Backward(const Fragment& fragment, Matrix gradient, const Matrix* in_gradient) override {
    if (!setup_.is_bare()) device_.Run(ActivateBackward{dropout_, out_, gradient});
    // Each factor is overwritten with the other's gradient.
    const Matrix gate_gradient = message_;
    const Matrix message_gradient = gate_;
    device_.RunFused(FusedOperations{
        SumRows{gradient, Gradient("bias")}, MultiplyElements{gradient, message_, gate_gradient},
        MultiplyElements{gradient, gate_, message_gradient},
        SumOuterProducts{message_gradient, mean_, Gradient("lin.weight")},
        SumOuterProducts{gate_gradient, own_, Gradient("gate.weight")}});
    if (in_gradient == nullptr) return;
    const Matrix mean_gradient = mean_;
    device_.Run(MatMul{message_gradient, Weights("lin.weight"), mean_gradient});
    device_.Run(AggregateBackward{Edges::Of(fragment), {}, mean_gradient, *in_gradient});
    device_.Run(MatMul{gate_gradient, Weights("gate.weight"), in_gradient->Rows(0, gradient.rows),
                       1,
                       /*add=*/true});
  }

 private:
  Matrix Weights(const char* name) const { return setup_.parameters.Weights(setup_.BlockOf(name)); }
  Matrix Gradient(const char* name) const {
    return setup_.parameters.Gradient(setup_.BlockOf(name));
  }

  const LayerSetup setup_;
  Device& device_;
  Matrix mean_, own_, message_, gate_, out_;
  Dropout dropout_ = {};
  Array<float> mean_buffer_{device_.stream()};
  Array<float> own_buffer_{device_.stream()};
  Array<float> message_buffer_{device_.stream()};
  Array<float> gate_buffer_{device_.stream()};
};

class GatedLayerTest : public testing::Test {
 protected:
  // One layer over the whole graph, in double precision.
  Values PlainLayer(const PlainModel::Weights& weights, int layer, const Values& in) const {
    const Values& linear = weights.at(ConvPrefix(layer) + "lin.weight");
    const Values& gating = weights.at(ConvPrefix(layer) + "gate.weight");
    const int64_t width = options_.InWidth(layer);
    Values out;
    for (int64_t to = 0; to < graph_.size(); ++to) {
      for (int64_t row = 0; const double bias : weights.at(ConvPrefix(layer) + "bias")) {
        double message = 0;
        double gate = 0;
        for (int64_t i = 0; i < width; ++i) {
          gate += gating[row * width + i] * in[to * width + i];
          for (const int64_t from : graph_.in_edges[to]) {
            message += linear[row * width + i] * in[from * width + i] / graph_.in_edges[to].size();
          }
        }
        const double value = message * gate + bias;
        out.push_back(options_.IsBare(layer) ? value : std::max(value, 0.0));
        ++row;
      }
    }
    return out;
  }

  double PlainLoss(const PlainModel::Weights& weights) const {
    Values rows(features_.begin(), features_.end());
    for (int layer = 0; layer < options_.layers; ++layer) rows = PlainLayer(weights, layer, rows);
    double sum = 0;
    for (int64_t vertex = 0; vertex < graph_.size(); ++vertex) {
      if (graph_.splits[vertex] != Split::kTrain) continue;
      const auto logits = std::span(rows).subspan(vertex * kTestClasses, kTestClasses);
      double total = 0;
      for (const double logit : logits) total += std::exp(logit);
      sum += std::log(total) - logits[graph_.labels[vertex]];
    }
    return sum / std::ranges::count(graph_.splits, Split::kTrain);
  }

  const TestGraph graph_ = RandomGraph(36, 4, 2);
  const std::vector<float> features_ = RandomValues(graph_.size() * 5, 3);
  const ModelOptions options_{std::make_shared<GatedType>(), 2, 5, 4, kTestClasses};
  const SamplerOptions sampling_{options_.Needs(), std::vector(2, kAllNeighbors), 0, graph_.size(),
                                 1};
};

TEST_F(GatedLayerTest, HasItsPlainGradientsAcrossWorkers) {
  PlainModel::Weights weights;
  PlainModel::Weights gradients;
  RunWorkers(
      graph_, features_, sampling_, {.parts = 2}, [&](int rank, const WorkerContext& worker) {
        Model model(options_, worker.device, worker.collectives, {},
                    [](const LayerSetup& setup) { return std::make_unique<GatedLayer>(setup); });
        const Batch& batch = worker.batches.NextTraining();
        RowLoader loader(worker.device);
        const Matrix logits =
            model.Forward(batch, loader.Load(worker.features, batch), Pass::kTraining);
        model.Backward(batch, worker.task.Loss(model, batch, logits));
        Parameters& parameters = model.parameters();
        worker.collectives.AllReduce(parameters.gradients_and_tallies());
        worker.collectives.Finish();
        if (rank > 0) return;
        weights = ByName(parameters.Export(parameters.weights().ToHost()));
        gradients = ByName(parameters.Export(parameters.gradients_and_tallies().ToHost()));
      });
  ASSERT_EQ(gradients.size(), 6);
  for (const auto& [name, gradient] : gradients) {
    SCOPED_TRACE(name);
    const auto loss_at = [&, changed = weights](const Values& values) mutable {
      changed[name] = values;
      return Values{PlainLoss(changed)};
    };
    ExpectGradient(gradient, loss_at, weights[name], {1});
  }
}

TEST_F(GatedLayerTest, IsRefusedByAWorkerThatLacksIt) {
  const std::unique_ptr<Device> device = MakeDevice({});
  Collectives collectives({}, *device, nullptr, {});
  EXPECT_THROW(Model(options_, *device, collectives), std::invalid_argument);
}

}  // namespace
}  // namespace cleave
