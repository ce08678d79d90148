#include "worker/models/fused_layer.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "worker/models/activation.h"
#include "worker/models/convolution.h"
#include "worker/models/modules.h"
#include "worker/models/normalization.h"
#include "worker/models/operation_recorder.h"

namespace cleave {
namespace {

std::unique_ptr<Convolution> MakeConvolution(const LayerSetup& setup, const FusedStages& stages,
                                             OperationRecorder& recorder) {
  if (setup.model.module) return setup.modules->MakeConvolution(setup, recorder);
  if (stages.is_gatv2()) return MakeGatv2(setup, recorder);
  if (stages.relational) return MakeRelational(setup, stages, recorder);
  if (stages.attends()) return MakeAttention(setup, recorder);
  return MakeAggregation(setup, stages, recorder);
}

// Each stage's backward function follows its forward one. No call leaves operations pending.
class FusedLayer final : public Layer {
 public:
  FusedLayer(const LayerSetup& setup, const FusedStages& stages)
      : device_(setup.device),
        parameters_(setup.parameters),
        narrows_(setup.out_width() < setup.in_width()),
        adds_input_(setup.model.recipe.residual != LayerRecipe::Residual::kNone &&
                    !setup.is_bare() && !setup.model.MapsResidual(setup.index)),
        recorder_(device_),
        convolution_(MakeConvolution(setup, stages, recorder_)) {
    const std::string prefix = ConvPrefix(setup.index);
    if (stages.projects()) projection_ = AffineNamed(prefix + stages.projection_name());
    if (stages.update == FusedStages::Update::kMlp) mlp_ = AffineNamed(prefix + "nn.lins.1.");
    // Without attention, the convolution applies this matrix in its own GEMM.
    if (stages.attends() && stages.update == FusedStages::Update::kConcat) {
      skips_.push_back(setup.BlockOf("lin_r.weight"));
    }
    if (setup.model.MapsResidual(setup.index)) skips_.push_back(setup.BlockOf("res.weight"));
    if (setup.model.NormalizesOutput(setup.index)) norm_.emplace(setup, setup.index, recorder_);
    if (!setup.is_bare()) activation_.emplace(setup, recorder_);
  }

  void Forward(const Fragment& fragment, const LayerInput& given, Pass pass,
               const DropoutMasks& masks, Matrix out) override {
    recorder_.Discard();
    LayerInput in = given;
    if (projection_) in.messages = Project(in.messages, fragment.source_count());
    const int64_t tile_rows = convolution_->BeginForward(fragment, in, pass, masks, out);
    // The other workers wait for this one's share of the batch's statistics.
    if (out.rows == 0 && NormalizesByBatch()) norm_->Forward(out, pass);
    for (int64_t first = 0; first < out.rows; first += tile_rows) {
      const Matrix tile = out.Rows(first, std::min(tile_rows, out.rows - first));
      convolution_->ForwardTile(fragment, in, first, tile);
      if (mlp_) FinishMlp(tile);
      AddSkips(in.own, first, tile);
      NormalizeAndActivate(masks, pass, first, tile);
      recorder_.Flush();
    }
    recorder_.Flush();
  }

  void Backward(const Fragment& fragment, Matrix out_gradient, const Matrix* in_gradient) override {
    Matrix convolution_gradient = out_gradient;
    if (out_gradient.rows > 0) {
      NormalizeAndActivateBackward(out_gradient);
      AddSkipWeightGradients(out_gradient);
      if (mlp_) convolution_gradient = FinishMlpBackward(out_gradient);
    } else if (NormalizesByBatch()) {
      norm_->Backward(out_gradient);
    }
    if (projection_) {
      const Matrix gradient = Shape(projected_gradient_, projected_.rows, projected_.columns);
      convolution_->Backward(fragment, convolution_gradient, &gradient);
      ProjectBackward(gradient, in_gradient);
    } else {
      convolution_->Backward(fragment, convolution_gradient, in_gradient);
    }
    if (in_gradient != nullptr) {
      const Matrix own_gradient = in_gradient->Rows(0, fragment.destinations);
      convolution_->AddOwnGradient(own_gradient);
      AddSkipInputGradients(out_gradient, own_gradient);
    }
    recorder_.Flush();
  }

  bool ends_with_relu() const override { return activation_ && activation_->is_relu(); }

  bool transforms_first() const override {
    return narrows_ && !projection_ && convolution_->message_weights().rows > 0;
  }

  void TransformMessages(SourceRows in, Matrix out) override {
    recorder_.Discard();
    const Matrix weights = Weights(convolution_->message_weights());
    const int64_t tile_rows = ScratchRows(device_, in.width);
    for (int64_t first = 0; first < out.rows; first += tile_rows) {
      const int64_t count = std::min(tile_rows, out.rows - first);
      const Matrix rows = Contiguous(in, first, count, in_buffer_, recorder_);
      recorder_.Add(MatMul{rows, Transposed(weights), out.Rows(first, count)});
      recorder_.Flush();
    }
  }

 private:
  // The parameters of a linear map.
  struct Affine {
    ParameterBlock weight;
    ParameterBlock bias;
  };

  Affine AffineNamed(const std::string& prefix) const {
    return {parameters_.BlockOf(prefix + "weight"), parameters_.BlockOf(prefix + "bias")};
  }
  Matrix Weights(ParameterBlock block) const { return parameters_.Weights(block); }
  Matrix Gradient(ParameterBlock block) const { return parameters_.Gradient(block); }
  bool NormalizesByBatch() const { return norm_ && norm_->is_by_batch(); }
  // The bias of the last linear map. A module has added its own.
  ParameterBlock OutBias() const { return mlp_ ? mlp_->bias : convolution_->bias(); }
  Activate BiasAndRelu(ParameterBlock bias, Matrix rows) const {
    return {Weights(bias).data, Dropout::Of(0), {}, nullptr, rows};
  }

  // Returns each source's message: a linear map of its row, and ReLU.
  SourceRows Project(SourceRows in, int64_t count) {
    in_ = Contiguous(in, 0, count, in_buffer_, recorder_);
    projected_ = Shape(projected_buffer_, count, in.width);
    recorder_.Add(MatMul{in_, Transposed(Weights(projection_->weight)), projected_});
    recorder_.Add(BiasAndRelu(projection_->bias, projected_));
    recorder_.Flush();
    return SourceRows::Of(projected_);
  }

  void ProjectBackward(Matrix gradient, const Matrix* in_gradient) {
    recorder_.Add(ActivateBackward{Dropout::Of(0), projected_, gradient});
    recorder_.Add(SumRows{gradient, Gradient(projection_->bias)});
    recorder_.Add(SumOuterProducts{gradient, in_, Gradient(projection_->weight)});
    if (in_gradient == nullptr) return;
    recorder_.Add(MatMul{gradient, Weights(projection_->weight), *in_gradient});
  }

  // The convolution was the first linear map of GIN's MLP. This is the ReLU and the second.
  void FinishMlp(Matrix rows) {
    mlp_hidden_ = Shape(mlp_hidden_buffer_, rows.rows, rows.columns);
    recorder_.Add(GatherRows{SourceRows::Of(rows), nullptr, 0, mlp_hidden_});
    recorder_.Add(BiasAndRelu(convolution_->bias(), mlp_hidden_));
    recorder_.Add(MatMul{mlp_hidden_, Transposed(Weights(mlp_->weight)), rows});
  }

  // Returns the gradient of the convolution's output.
  Matrix FinishMlpBackward(Matrix gradient) {
    const Matrix hidden_gradient = Shape(mlp_hidden_gradient_, gradient.rows, gradient.columns);
    recorder_.Add(SumOuterProducts{gradient, mlp_hidden_, Gradient(mlp_->weight)});
    recorder_.Add(MatMul{gradient, Weights(mlp_->weight), hidden_gradient});
    recorder_.Add(ActivateBackward{Dropout::Of(0), mlp_hidden_, hidden_gradient});
    recorder_.Add(SumRows{hidden_gradient, Gradient(convolution_->bias())});
    return hidden_gradient;
  }

  // Adds each destination's own input row, through linear maps or as it is.
  void AddSkips(SourceRows own, int64_t first, Matrix rows) {
    if (!skips_.empty()) own_ = Contiguous(own, first, rows.rows, own_buffer_, recorder_);
    for (const ParameterBlock& skip : skips_) {
      recorder_.Add(MatMul{own_, Transposed(Weights(skip)), rows, 1, /*add=*/true});
    }
    if (adds_input_) recorder_.Add(AddOwnRows{own, first, nullptr, rows});
  }

  void AddSkipWeightGradients(Matrix gradient) {
    for (const ParameterBlock& skip : skips_) {
      recorder_.Add(SumOuterProducts{gradient, own_, Gradient(skip)});
    }
  }

  void AddSkipInputGradients(Matrix gradient, Matrix own_gradient) {
    for (const ParameterBlock& skip : skips_) {
      recorder_.Add(MatMul{gradient, Weights(skip), own_gradient, 1, /*add=*/true});
    }
    if (adds_input_) recorder_.Add(AddRows{gradient, nullptr, own_gradient});
  }

  // Bias, norm, activation and dropout. The activation adds whichever bias comes just before it.
  void NormalizeAndActivate(const DropoutMasks& masks, Pass pass, int64_t first, Matrix rows) {
    const float* bias = OutBias().rows > 0 ? Weights(OutBias()).data : nullptr;
    if (bias != nullptr && (!activation_ || norm_)) recorder_.Add(AddBias{bias, rows});
    if (norm_) bias = norm_->Forward(rows, pass);
    if (activation_) activation_->Forward(bias, masks, pass, first, rows);
  }

  // In place.
  void NormalizeAndActivateBackward(Matrix gradient) {
    if (activation_) activation_->Backward(gradient);
    if (norm_) norm_->Backward(gradient);
    // Batch norm cancels a bias. Its gradient would be rounding noise, which Adam scales up to
    // whole steps that differ with the number of workers.
    if (OutBias().rows == 0 || NormalizesByBatch()) return;
    recorder_.Add(SumRows{gradient, Gradient(OutBias())});
  }

  Device& device_;
  Parameters& parameters_;
  const bool narrows_;
  const bool adds_input_;  // A residual that needs no weights.
  OperationRecorder recorder_;
  const std::unique_ptr<Convolution> convolution_;
  std::optional<Affine> projection_;
  std::optional<Affine> mlp_;          // Its second linear map.
  std::vector<ParameterBlock> skips_;  // Linear maps from a destination's own row to its output.
  std::optional<Normalization> norm_;
  std::optional<Activation> activation_;

  // What the latest forward pass saved for the backward pass.
  Matrix in_, projected_, own_, mlp_hidden_;

  Array<float> in_buffer_{device_.stream()};
  Array<float> projected_buffer_{device_.stream()};
  Array<float> projected_gradient_{device_.stream()};
  Array<float> own_buffer_{device_.stream()};
  Array<float> mlp_hidden_buffer_{device_.stream()};
  Array<float> mlp_hidden_gradient_{device_.stream()};
};

}  // namespace

std::unique_ptr<Layer> MakeFusedLayer(const LayerSetup& setup, const FusedStages& stages) {
  return std::make_unique<FusedLayer>(setup, stages);
}

}  // namespace cleave
