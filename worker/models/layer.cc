#include "worker/models/layer.h"

#include <utility>

namespace cleave {
namespace {

using Update = LayerSpec::Update;

std::unique_ptr<Convolution> MakeConvolution(const LayerSetup& setup, const ModelOptions& model,
                                             int index) {
  const Heads combination = index == model.layers - 1 ? Heads::kAveraged : Heads::kConcatenated;
  if (setup.spec.relational) return MakeRelational(setup, model, index == 0, combination);
  return setup.spec.attends() ? MakeAttention(setup, model.heads, combination) : MakePooling(setup);
}

}  // namespace

Layer::Layer(const ModelOptions& options, int index, Device& device, Parameters& parameters)
    : setup_{device,
             parameters,
             options.type,
             "convs." + std::to_string(index) + ".",
             options.InWidth(index),
             options.OutWidth(index)},
      device_(device),
      parameters_(parameters),
      last_(index == options.layers - 1),
      convolution_(MakeConvolution(setup_, options, index)),
      buffers_(device.stream()) {
  const LayerSpec& spec = setup_.spec;
  const int64_t out = setup_.out_width;
  if (spec.projects()) {
    projection_ =
        AddLinear(setup_.prefix + spec.projection_name(), setup_.in_width, setup_.in_width);
  }
  if (spec.update == Update::kMlp) second_ = AddLinear(setup_.prefix + "nn.lins.1.", out, out);
  if (spec.attends() && spec.update == Update::kConcat) AddSkip("lin_r.weight");
  if (last_) return;
  if (spec.residual && index == 0) AddSkip("res.weight");
  adds_input_ = spec.residual && index > 0;
  if (spec.normalizes) {
    const std::string prefix = "norms." + std::to_string(index) + ".";
    norm_ = {parameters.Add(1, out), parameters.Add(1, out)};
    parameters.Name(norm_->weights, prefix + "weight", {out}, 0, /*centre=*/1);
    parameters.Name(norm_->bias, prefix + "bias", {out}, 0);
  }
}

Layer::Linear Layer::AddLinear(const std::string& prefix, int64_t in_width, int64_t out_width) {
  const Linear linear{parameters_.Add(out_width, in_width), parameters_.Add(1, out_width)};
  parameters_.Name(linear.weights, prefix + "weight", {out_width, in_width}, LinearBound(in_width));
  parameters_.Name(linear.bias, prefix + "bias", {out_width}, LinearBound(in_width));
  return linear;
}

void Layer::AddSkip(const std::string& name) {
  const auto& block = skips_.emplace_back(parameters_.Add(setup_.out_width, setup_.in_width));
  parameters_.Name(block, setup_.prefix + name, {block.rows, block.columns},
                   LinearBound(block.columns));
}

bool Layer::narrows() const {
  return !projection_ && setup_.out_width < setup_.in_width &&
         convolution_->MessageWeights().rows > 0;
}

void Layer::Narrow(SourceRows in, Matrix out) {
  const int64_t tile_rows = TileRows(device_, in.width);
  for (int64_t first = 0; first < out.rows; first += tile_rows) {
    Chain chain;
    const Matrix rows =
        Together(in, first, std::min(tile_rows, out.rows - first), buffers_.in, chain);
    chain.emplace_back(
        Multiply{rows, Transposed(convolution_->MessageWeights()), out.Rows(first, rows.rows)});
    device_.RunChain(chain);
  }
}

void Layer::Forward(const Fragment& fragment, LayerInput in, Pass pass, const Masks& masks,
                    Matrix out) {
  if (projection_) in.messages = Project(in.messages, fragment.source_count());
  out_ = out;
  dropout_ = masks.dropout;
  convolution_->Forward(fragment, in, pass, out, [&](int64_t first, Matrix rows, Chain& chain) {
    Complete(in.own, masks, first, rows, chain);
  });
}

SourceRows Layer::Project(SourceRows in, int64_t count) {
  Chain chain;
  in_ = Together(in, 0, count, buffers_.in, chain);
  projected_ = Shape(buffers_.projected, count, in.width);
  chain.emplace_back(
      Multiply{in_, Transposed(parameters_.Weights(projection_->weights)), projected_});
  chain.emplace_back(Rectify(projection_->bias, projected_));
  device_.RunChain(chain);
  return SourceRows::Of(projected_);
}

void Layer::Complete(SourceRows own, const Masks& masks, int64_t first, Matrix rows, Chain& chain) {
  if (second_) {
    middle_ = Shape(buffers_.middle, rows.rows, rows.columns);
    chain.emplace_back(GatherRows{SourceRows::Of(rows), nullptr, 0, middle_});
    chain.emplace_back(Rectify(convolution_->bias(), middle_));
    chain.emplace_back(Multiply{middle_, Transposed(parameters_.Weights(second_->weights)), rows});
  }
  if (!skips_.empty()) own_ = Together(own, first, rows.rows, buffers_.own, chain);
  for (const Parameters::Block& skip : skips_) {
    chain.emplace_back(
        Multiply{own_, Transposed(parameters_.Weights(skip)), rows, 1, /*add=*/true});
  }
  if (adds_input_) chain.emplace_back(AddOwnRows{own, first, nullptr, rows});
  const float* bias = parameters_.Weights(OutBias()).data;
  if (last_ || norm_) chain.emplace_back(AddBias{bias, rows});
  if (last_) return;
  if (norm_) {
    normalized_ = {parameters_.Weights(norm_->weights).data,
                   Shape(buffers_.statistics, rows.rows, NormState::kStatistics),
                   Shape(buffers_.standardized, rows.rows, rows.columns)};
    chain.emplace_back(MeasureRows{normalized_, rows});
    chain.emplace_back(Normalize{normalized_, rows});
    bias = parameters_.Weights(norm_->bias).data;
  }
  chain.emplace_back(Activate{bias, masks.dropout, masks.random, masks.vertex_ids + first, rows});
}

Matrix Layer::UndoCompletion(Matrix gradient, Chain& chain) {
  if (gradient.rows == 0) return gradient;
  if (!last_) chain.emplace_back(ActivateBackward{dropout_, out_, gradient});
  if (norm_) {
    chain.emplace_back(SumRows{gradient, parameters_.Gradient(norm_->bias)});
    chain.emplace_back(MeasureRowGradients{normalized_, gradient});
    chain.emplace_back(NormalizeBackward{normalized_, gradient});
    chain.emplace_back(SumRows{normalized_.standardized, parameters_.Gradient(norm_->weights)});
  }
  chain.emplace_back(SumRows{gradient, parameters_.Gradient(OutBias())});
  for (const Parameters::Block& skip : skips_) {
    chain.emplace_back(SumProducts{gradient, own_, parameters_.Gradient(skip)});
  }
  if (!second_) return gradient;
  const Matrix inner = Shape(buffers_.middle_gradient, gradient.rows, gradient.columns);
  chain.emplace_back(SumProducts{gradient, middle_, parameters_.Gradient(second_->weights)});
  chain.emplace_back(Multiply{gradient, parameters_.Weights(second_->weights), inner});
  chain.emplace_back(ActivateBackward{Dropout::Of(0), middle_, inner});
  chain.emplace_back(SumRows{inner, parameters_.Gradient(convolution_->bias())});
  return inner;
}

void Layer::Backward(const Fragment& fragment, Matrix gradient, const Matrix* in_gradient) {
  Chain chain;
  const Matrix inner = UndoCompletion(gradient, chain);
  if (projection_) {
    const Matrix sent = Shape(buffers_.projected_gradient, projected_.rows, projected_.columns);
    chain = convolution_->Backward(fragment, std::move(chain), inner, &sent);
    chain.emplace_back(ActivateBackward{Dropout::Of(0), projected_, sent});
    chain.emplace_back(SumRows{sent, parameters_.Gradient(projection_->bias)});
    chain.emplace_back(SumProducts{sent, in_, parameters_.Gradient(projection_->weights)});
    if (in_gradient != nullptr) {
      chain.emplace_back(Multiply{sent, parameters_.Weights(projection_->weights), *in_gradient});
    }
  } else {
    chain = convolution_->Backward(fragment, std::move(chain), inner, in_gradient);
  }
  if (in_gradient != nullptr) {
    const Matrix own = in_gradient->Rows(0, fragment.destinations);
    convolution_->AddOwnGradient(own, chain);
    for (const Parameters::Block& skip : skips_) {
      chain.emplace_back(Multiply{gradient, parameters_.Weights(skip), own, 1, /*add=*/true});
    }
    if (adds_input_) chain.emplace_back(AddRows{gradient, nullptr, own});
  }
  if (!chain.empty()) device_.RunChain(chain);
}

Activate Layer::Rectify(Parameters::Block bias, Matrix rows) {
  return {parameters_.Weights(bias).data, Dropout::Of(0), {}, nullptr, rows};
}

}  // namespace cleave
