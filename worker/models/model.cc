#include "worker/models/model.h"

#include <string>
#include <utility>

namespace cleave {
namespace {

std::unique_ptr<Layer> MakeLayer(const ModelOptions& options, const LayerSetup& setup, bool last) {
  if (options.type == ModelType::kSage) return MakeSageLayer(setup);
  if (options.type == ModelType::kGcn) return MakeGcnLayer(setup);
  return MakeGatLayer(setup, options.heads, last ? Heads::kAveraged : Heads::kConcatenated);
}

int64_t Bytes(Matrix matrix) { return matrix.rows * matrix.columns * int64_t{sizeof(float)}; }

}  // namespace

Model::Model(const ModelOptions& options, Device& device, Collectives& collectives)
    : options_(options),
      device_(device),
      collectives_(collectives),
      parameters_(device.memory()),
      remote_inputs_(device.memory()),
      shuffled_(device.memory()),
      even_layer_gradient_(device.memory()),
      odd_layer_gradient_(device.memory()) {
  for (int layer = 0; layer < options.layers; ++layer) {
    const bool last = layer == options.layers - 1;
    const LayerSetup setup{device, parameters_, "convs." + std::to_string(layer) + ".",
                           layer == 0 ? options.features : options.hidden,
                           last ? options.classes : options.hidden};
    stages_.push_back({MakeLayer(options, setup, last), setup.in_width, setup.out_width,
                       Array<float>(device.memory())});
  }
  parameters_.Initialize(options.seed);
}

Matrix Model::Forward(const Batch& batch, SourceRows features, Pass pass, int64_t step) {
  SourceRows in = WithRemoteRows(batch.fragments.front(), features, pass);
  for (int layer = 0;; ++layer) {
    const Fragment& fragment = batch.fragments[layer];
    if (layer == layers() - 1) return Compute(layer, batch, fragment, in, pass, step, 0);
    const Fragment& next = batch.fragments[layer + 1];
    const Matrix out = Compute(layer, batch, fragment, in, pass, step, next.remote_sources);
    in = SourceRows::Of(out);
    ReceiveRemoteRows(next, in, pass, out.Rows(next.local_sources, next.remote_sources));
  }
}

Matrix Model::EvaluateLayer(int layer, const Batch& batch, SourceRows in) {
  const Fragment& fragment = batch.fragments.front();
  return Compute(layer, batch, fragment, WithRemoteRows(fragment, in, Pass::kEvaluation),
                 Pass::kEvaluation, 0, 0);
}

Matrix Model::Compute(int layer, const Batch& batch, const Fragment& fragment, SourceRows in,
                      Pass pass, int64_t step, int64_t spare_rows) {
  constexpr int kVertexType = 0;
  Stage& stage = stages_[layer];
  const Matrix out = Shape(stage.output, fragment.destinations + spare_rows, stage.out_width);
  const float* bias = parameters_.Weights(stage.layer->bias()).data;
  const auto epilogue = [&](int64_t first, Matrix rows) -> Operation {
    if (layer == layers() - 1) return AddBias{bias, rows};
    return Activate{
        bias, Dropout::Of(pass == Pass::kTraining ? options_.dropout : 0),
        KeyedRandom(options_.seed, Purpose::kDropout).With(step).With(layer).With(kVertexType),
        batch.vertex_ids.data() + first, rows};
  };
  stage.layer->Forward(fragment, in, pass, out.Rows(0, fragment.destinations), epilogue);
  return out;
}

void Model::Backward(const Batch& batch, Matrix logits_gradient) {
  Matrix gradient = logits_gradient;
  Chain chain;
  for (int layer = layers() - 1;; --layer) {
    const Fragment& fragment = batch.fragments[layer];
    Stage& stage = stages_[layer];
    chain.emplace_back(SumRows{gradient, parameters_.Gradient(stage.layer->bias())});
    if (layer == 0) {
      stage.layer->Backward(fragment, chain, gradient, nullptr);
      return;
    }
    Array<float>& buffer = layer % 2 == 0 ? even_layer_gradient_ : odd_layer_gradient_;
    const Matrix in_gradient = Shape(buffer, fragment.source_count(), stage.in_width);
    stage.layer->Backward(fragment, chain, gradient, &in_gradient);
    ReturnRemoteGradients(fragment, in_gradient);

    gradient = in_gradient.Rows(0, fragment.local_sources);
    const Matrix output{stages_[layer - 1].output.data(), gradient.rows, stage.in_width,
                        stage.in_width};
    chain = {ActivateBackward{Dropout::Of(options_.dropout), output, gradient}};
  }
}

SourceRows Model::WithRemoteRows(const Fragment& fragment, SourceRows local, Pass pass) {
  const Matrix remote = Shape(remote_inputs_, fragment.remote_sources, local.width);
  ReceiveRemoteRows(fragment, local, pass, remote);
  local.remote = remote.data;
  return local;
}

void Model::ReceiveRemoteRows(const Fragment& fragment, SourceRows in, Pass pass, Matrix remote) {
  const Matrix sent = Shape(shuffled_, fragment.send_rows.size(), in.width);
  device_.Run(GatherRows{in, fragment.send_rows.data(), 0, sent});
  collectives_.ExchangeRows(sent, fragment.send_counts, remote, fragment.receive_counts);
  if (pass == Pass::kTraining) bytes_exchanged_ += Bytes(sent);
}

void Model::ReturnRemoteGradients(const Fragment& fragment, Matrix in_gradient) {
  const Matrix sent = in_gradient.Rows(fragment.local_sources, fragment.remote_sources);
  const Matrix received = Shape(shuffled_, fragment.send_rows.size(), in_gradient.columns);
  collectives_.ExchangeRows(sent, fragment.receive_counts, received, fragment.send_counts);
  bytes_exchanged_ += Bytes(sent);
  // Two peers may return the same row, so they are added one peer at a time.
  int64_t first = 0;
  for (const int64_t count : fragment.send_counts) {
    if (count == 0) continue;
    device_.Run(
        AddRows{received.Rows(first, count), fragment.send_rows.data() + first, in_gradient});
    first += count;
  }
}

}  // namespace cleave
