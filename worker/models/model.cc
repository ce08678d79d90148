#include "worker/models/model.h"

#include <utility>

namespace cleave {

Model::Model(ModelOptions options, Device& device, Collectives& collectives,
             const LayerFactory& make_layer)
    : options_(std::move(options)),
      device_(device),
      shuffle_(device, collectives),
      parameters_(LayoutOf(options_), options_.seed, device.stream()) {
  for (int layer = 0; layer < options_.layers; ++layer) {
    layers_.push_back(make_layer({options_, layer, device, parameters_}));
    outputs_.emplace_back(device.stream());
  }
  if (options_.scores_relations) relations_ = parameters_.BlockOf(kDecoderWeights);
}

Matrix Model::Forward(const Batch& batch, SourceRows features, Pass pass, int64_t step) {
  // A layer that transforms first exchanges its messages, and so needs no remote input rows.
  hidden_ = TransformsFirstIn(pass, 0)
                ? features
                : WithRemoteRows(batch.Of(0), features, pass, remote_inputs_);
  const int last = options_.layers - 1;
  for (int layer = 0; layer < last; ++layer) {
    const Fragment& next = batch.Of(layer + 1);
    const bool exchanges = !TransformsFirstIn(pass, layer + 1);
    const int64_t rows = exchanges ? next.source_count() : batch.Of(layer).destinations;
    const Matrix out = ForwardLayer(layer, batch, pass, step, rows);
    hidden_ = SourceRows::Of(out);
    if (!exchanges) continue;
    ReceiveRemoteRows(next, hidden_, pass, out.Rows(next.local_sources, next.remote_sources));
  }
  return ForwardLayer(last, batch, pass, step, batch.Of(last).destinations);
}

Matrix Model::ForwardLayer(int layer, const Batch& batch, Pass pass, int64_t step, int64_t rows) {
  const Fragment& fragment = batch.Of(layer);
  LayerInput in{hidden_, hidden_, TransformsFirstIn(pass, layer)};
  // Transformed messages lie behind the output, where a wider layer has left memory in use.
  const Matrix buffer = OutputOf(layer, pass, rows + (in.transformed ? fragment.local_sources : 0));
  if (in.transformed) {
    const Matrix local = buffer.Rows(rows, fragment.local_sources);
    layers_[layer]->TransformMessages(hidden_, local);
    in.messages = WithRemoteRows(fragment, SourceRows::Of(local), pass, remote_inputs_);
  }
  layers_[layer]->Forward(fragment, in, pass, MasksOf(layer, batch, pass, step),
                          buffer.Rows(0, fragment.destinations));
  return buffer.Rows(0, rows);
}

Matrix Model::EvaluateLayer(int layer, const Batch& batch, LayerInput in) {
  const Fragment& fragment = batch.fragments.front();
  in.messages = WithRemoteRows(fragment, in.messages, Pass::kEvaluation, remote_inputs_);
  const Matrix out = OutputOf(layer, Pass::kEvaluation, fragment.destinations);
  layers_[layer]->Forward(fragment, in, Pass::kEvaluation,
                          MasksOf(layer, batch, Pass::kEvaluation, 0), out);
  return out;
}

Matrix Model::TransformMessages(int layer, SourceRows in, int64_t count) {
  const Matrix messages = Shape(messages_, count, options_.OutWidth(layer));
  layers_[layer]->TransformMessages(in, messages);
  return messages;
}

DropoutMasks Model::MasksOf(int layer, const Batch& batch, Pass pass, int64_t step) const {
  // Vertex ids are distinct across types, so this part of the key is always the same.
  constexpr int kVertexType = 0;
  return {Dropout::Of(pass == Pass::kTraining ? options_.dropout : 0),
          KeyedRandom(options_.seed, Purpose::kDropout).With(step).With(layer).With(kVertexType),
          batch.vertex_ids.data()};
}

Matrix Model::OutputOf(int layer, Pass pass, int64_t rows) {
  const int64_t width = options_.OutWidth(layer);
  if (pass == Pass::kTraining) return Shape(outputs_[layer], rows, width);
  const Matrix out = Shape(outputs_[layer % 2], rows, width);
  // Threads that reach a fresh huge page together each clear one, and all but one throw theirs
  // away. So each page is first touched by one task.
  constexpr int64_t kPageFloats = 1 << 19;
  constexpr int64_t kTaskFloats = 1 << 14;  // A row this long makes a task of its own.
  device_.Run(Fill{0, {out.data, rows * width / kPageFloats, kTaskFloats, kPageFloats}});
  return out;
}

Matrix Model::Backward(const Batch& batch, Matrix outputs_gradient) {
  Matrix gradient = outputs_gradient;
  for (int layer = options_.layers - 1; layer >= (options_.learns_inputs ? 0 : 1); --layer) {
    const Fragment& fragment = batch.fragments[layer];
    Array<float>& buffer = layer % 2 == 0 ? even_layer_gradient_ : odd_layer_gradient_;
    const Matrix in_gradient = Shape(buffer, fragment.source_count(), options_.InWidth(layer));
    layers_[layer]->Backward(fragment, gradient, &in_gradient);
    gradient = ReturnRemoteGradients(fragment, in_gradient);
  }
  if (options_.learns_inputs) return gradient;
  layers_.front()->Backward(batch.fragments.front(), gradient, nullptr);
  return {};
}

SourceRows Model::WithRemoteRows(const Fragment& fragment, SourceRows local, Pass pass,
                                 Array<float>& buffer) {
  const Matrix remote = Shape(buffer, fragment.remote_sources, local.width);
  ReceiveRemoteRows(fragment, local, pass, remote);
  local.remote = remote.data;
  return local;
}

void Model::ReceiveRemoteRows(const Fragment& fragment, SourceRows in, Pass pass, Matrix remote) {
  const int64_t bytes = shuffle_.Receive(fragment, in, remote);
  if (pass == Pass::kTraining) bytes_exchanged_ += bytes;
}

Matrix Model::ReturnRemoteGradients(const Fragment& fragment, Matrix gradient) {
  bytes_exchanged_ += shuffle_.Return(fragment, gradient);
  return gradient.Rows(0, fragment.local_sources);
}

}  // namespace cleave
