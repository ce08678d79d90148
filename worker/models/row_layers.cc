#include "worker/models/row_layers.h"

#include <string>
#include <utility>

#include "worker/models/activation.h"
#include "worker/models/modules.h"
#include "worker/models/normalization.h"

namespace cleave {
namespace {

class LinearRows final : public RowLayer {
 public:
  LinearRows(Device& device, Parameters& parameters, const std::string& prefix)
      : device_(device),
        parameters_(parameters),
        weight_(parameters.BlockOf(prefix + "weight")),
        bias_(parameters.BlockOf(prefix + "bias")) {}

  Matrix Forward(Matrix in, Pass /*pass*/, const DropoutMasks& /*masks*/) override {
    in_ = in;
    const Matrix out = Shape(out_, in.rows, weight_.rows);
    device_.RunFused(FusedOperations{MatMul{in, Transposed(parameters_.Weights(weight_)), out},
                                     AddBias{parameters_.Weights(bias_).data, out}});
    return out;
  }

  Matrix Backward(Matrix gradient, bool wanted) override {
    const Matrix in_gradient = Shape(in_gradient_, wanted ? in_.rows : 0, in_.columns);
    if (gradient.rows == 0) return in_gradient;
    FusedOperations operations = {SumRows{gradient, parameters_.Gradient(bias_)},
                                  SumOuterProducts{gradient, in_, parameters_.Gradient(weight_)}};
    if (wanted)
      operations.emplace_back(MatMul{gradient, parameters_.Weights(weight_), in_gradient});
    device_.RunFused(operations);
    return in_gradient;
  }

 private:
  Device& device_;
  Parameters& parameters_;
  const ParameterBlock weight_, bias_;
  Matrix in_;
  Array<float> out_{device_.stream()};
  Array<float> in_gradient_{device_.stream()};
};

class NormalizedRows final : public RowLayer {
 public:
  NormalizedRows(const LayerSetup& setup, int index)
      : recorder_(setup.device), norm_(setup, index, recorder_), out_(setup.device.stream()) {}

  Matrix Forward(Matrix in, Pass pass, const DropoutMasks& /*masks*/) override {
    recorder_.Discard();
    const Matrix out = Shape(out_, in.rows, in.columns);
    recorder_.Add(GatherRows{SourceRows::Of(in), nullptr, 0, out});
    const float* bias = norm_.Forward(out, pass);
    recorder_.Add(AddBias{bias, out});
    recorder_.Flush();
    return out;
  }

  Matrix Backward(Matrix gradient, bool /*wanted*/) override {
    norm_.Backward(gradient);
    recorder_.Flush();
    return gradient;
  }

 private:
  OperationRecorder recorder_;
  Normalization norm_;
  Array<float> out_;
};

// It works in place, so it must follow a layer that does not read its own output again.
class ActivatedRows final : public RowLayer {
 public:
  explicit ActivatedRows(const LayerSetup& setup)
      : recorder_(setup.device), activation_(setup, recorder_) {}

  Matrix Forward(Matrix in, Pass pass, const DropoutMasks& masks) override {
    activation_.Forward(nullptr, masks, pass, 0, in);
    recorder_.Flush();
    return in;
  }

  Matrix Backward(Matrix gradient, bool /*wanted*/) override {
    activation_.Backward(gradient);
    recorder_.Flush();
    return gradient;
  }

 private:
  OperationRecorder recorder_;
  Activation activation_;
};

class TwoRowLayers final : public RowLayer {
 public:
  TwoRowLayers(std::unique_ptr<RowLayer> first, std::unique_ptr<RowLayer> second)
      : first_(std::move(first)), second_(std::move(second)) {}

  Matrix Forward(Matrix in, Pass pass, const DropoutMasks& masks) override {
    return second_->Forward(first_->Forward(in, pass, masks), pass, masks);
  }
  Matrix Backward(Matrix gradient, bool wanted) override {
    return first_->Backward(second_->Backward(gradient, /*wanted=*/true), wanted);
  }

 private:
  const std::unique_ptr<RowLayer> first_, second_;
};

}  // namespace

std::unique_ptr<RowLayer> MakeLinear(Device& device, Parameters& parameters,
                                     const std::string& prefix) {
  return std::make_unique<LinearRows>(device, parameters, prefix);
}

std::unique_ptr<RowLayer> MakeInputLayer(const LayerSetup& setup) {
  return std::make_unique<TwoRowLayers>(
      setup.model.input_layer->module
          ? setup.modules->MakeBefore(setup)
          : MakeLinear(setup.device, setup.parameters, kInputLayerPrefix),
      std::make_unique<ActivatedRows>(setup));
}

std::unique_ptr<RowLayer> MakeOutputLayer(const LayerSetup& setup) {
  std::unique_ptr<RowLayer> map =
      setup.model.output_layer->module
          ? setup.modules->MakeAfter(setup)
          : MakeLinear(setup.device, setup.parameters, kOutputLayerPrefix);
  if (!setup.model.recipe.pre_norm) return map;
  return std::make_unique<TwoRowLayers>(std::make_unique<NormalizedRows>(setup, setup.model.layers),
                                        std::move(map));
}

std::unique_ptr<RowLayer> MakePreNorm(const LayerSetup& setup) {
  return std::make_unique<NormalizedRows>(setup, setup.index);
}

}  // namespace cleave
