#include "worker/models/model.h"

namespace cleave {

Model::Model(const ModelOptions& options, Device& device, Collectives& collectives)
    : options_(options),
      device_(device),
      shuffle_(device, collectives),
      parameters_(device.stream()),
      narrowed_(device.stream()),
      remote_inputs_(device.stream()),
      even_layer_gradient_(device.stream()),
      odd_layer_gradient_(device.stream()) {
  for (int layer = 0; layer < options.layers; ++layer) {
    layers_.emplace_back(options, layer, device, parameters_);
    outputs_.emplace_back(device.stream());
  }
  if (options.scores_relations) {
    relations_ = parameters_.Add(std::ssize(options.source_types), options.classes);
    parameters_.Name(relations_, "decoder.weight", {relations_.rows, relations_.columns},
                     LinearBound(relations_.columns));
  }
  parameters_.Initialize(options.seed);
}

Matrix Model::Forward(const Batch& batch, SourceRows features, Pass pass, int64_t step) {
  const auto narrows = [&](int layer) { return pass == Pass::kEvaluation && Narrows(layer); };
  hidden_ = narrows(0) ? features : WithRemoteRows(batch.Of(0), features, pass, remote_inputs_);
  for (int layer = 0;; ++layer) {
    const Fragment& fragment = batch.Of(layer);
    LayerInput in{hidden_, hidden_, narrows(layer)};
    const bool last = layer == options_.layers - 1;
    const Fragment* next = last || narrows(layer + 1) ? nullptr : &batch.Of(layer + 1);
    const int64_t rows = next != nullptr ? next->source_count() : fragment.destinations;
    // Narrowed messages lie behind the output, where a wider layer has left memory in use.
    const Matrix room = OutputOf(layer, pass, rows + (in.narrowed ? fragment.local_sources : 0));
    const Matrix out = room.Rows(0, rows);
    if (in.narrowed) {
      const Matrix local = room.Rows(rows, fragment.local_sources);
      layers_[layer].Narrow(hidden_, local);
      in.messages = WithRemoteRows(fragment, SourceRows::Of(local), pass, remote_inputs_);
    }
    layers_[layer].Forward(fragment, in, pass, MasksOf(layer, batch, pass, step),
                           out.Rows(0, fragment.destinations));
    if (last) return out;
    hidden_ = SourceRows::Of(out);
    if (next == nullptr) continue;
    ReceiveRemoteRows(*next, hidden_, pass, out.Rows(next->local_sources, next->remote_sources));
  }
}

Matrix Model::EvaluateLayer(int layer, const Batch& batch, LayerInput in) {
  const Fragment& fragment = batch.fragments.front();
  in.messages = WithRemoteRows(fragment, in.messages, Pass::kEvaluation, remote_inputs_);
  const Matrix out = OutputOf(layer, Pass::kEvaluation, fragment.destinations);
  layers_[layer].Forward(fragment, in, Pass::kEvaluation,
                         MasksOf(layer, batch, Pass::kEvaluation, 0), out);
  return out;
}

Matrix Model::Narrow(int layer, SourceRows in, int64_t count) {
  const Matrix messages = Shape(narrowed_, count, options_.OutWidth(layer));
  layers_[layer].Narrow(in, messages);
  return messages;
}

Masks Model::MasksOf(int layer, const Batch& batch, Pass pass, int64_t step) const {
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
  device_.Run(Fill{0, {out.data, rows * width / kPageFloats, 1 << 14, kPageFloats}});
  return out;
}

Matrix Model::Backward(const Batch& batch, Matrix logits_gradient) {
  Matrix gradient = logits_gradient;
  for (int layer = options_.layers - 1; layer >= (options_.learns_inputs ? 0 : 1); --layer) {
    const Fragment& fragment = batch.fragments[layer];
    Array<float>& buffer = layer % 2 == 0 ? even_layer_gradient_ : odd_layer_gradient_;
    const Matrix in_gradient = Shape(buffer, fragment.source_count(), options_.InWidth(layer));
    layers_[layer].Backward(fragment, gradient, &in_gradient);
    gradient = ReturnRemoteGradients(fragment, in_gradient);
  }
  if (options_.learns_inputs) return gradient;
  layers_.front().Backward(batch.fragments.front(), gradient, nullptr);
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
