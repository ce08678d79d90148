#include "worker/models/model.h"

#include <stdexcept>
#include <utility>

#include "worker/models/modules.h"

namespace cleave {
namespace {

ParameterLayout LayoutWith(const ModelOptions& options, ModelResources resources) {
  if ((options.Needs().edge_ids && resources.edges == nullptr) ||
      (!options.Modules().empty() && resources.modules == nullptr)) {
    throw std::logic_error("the model lacks its edges or its modules");
  }
  return resources.modules == nullptr ? LayoutOf(options)
                                      : LayoutOf(options, resources.modules->tensors());
}

}  // namespace

Model::Model(ModelOptions options, Device& device, Collectives& collectives,
             ModelResources resources, const LayerFactory& make_layer)
    : options_(std::move(options)),
      device_(device),
      edges_(options_, device, resources.edges),
      shuffle_(device, collectives),
      skips_sent_zeros_(!collectives.options().use_nccl),
      parameters_(LayoutWith(options_, resources), options_.seed, device.stream()) {
  const auto setup_of = [&](int layer) {
    return LayerSetup{options_, layer, device, parameters_, collectives, resources.modules};
  };
  for (int layer = 0; layer < options_.layers; ++layer) {
    layers_.push_back(make_layer(setup_of(layer)));
    outputs_.emplace_back(device.stream());
    if (!options_.recipe.pre_norm) continue;
    pre_norms_.push_back(MakePreNorm(setup_of(layer)));
    remote_normalized_.emplace_back(device.stream());
  }
  if (options_.input_layer) input_layer_ = MakeInputLayer(setup_of(0));
  if (options_.output_layer) output_layer_ = MakeOutputLayer(setup_of(options_.layers - 1));
  if (options_.scores_relations) relations_ = parameters_.BlockOf(kDecoderWeights);
}

Matrix Model::Forward(const Batch& batch, SourceRows features, Pass pass, int64_t step) {
  hidden_ = ThroughInputLayer(batch, features, pass, step);
  const int last = options_.layers - 1;
  if (options_.recipe.pre_norm) {
    for (int layer = 0;; ++layer) {
      const Matrix out =
          ForwardPreNorm(layer, batch.Of(layer), hidden_, pass, MasksOf(layer, batch, pass, step));
      if (layer == last) return ThroughOutputLayer(batch, out, pass, step);
      hidden_ = SourceRows::Of(out);
    }
  }
  // A layer that transforms first exchanges its messages, and so needs no remote input rows.
  if (!TransformsFirstIn(pass, 0)) {
    hidden_ = WithRemoteRows(batch.Of(0), hidden_, pass, remote_inputs_);
  }
  return ForwardFromSources(batch, hidden_, pass, step);
}

Matrix Model::ForwardFromSources(const Batch& batch, SourceRows sources, Pass pass, int64_t step) {
  hidden_ = sources;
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
  const Matrix out = ForwardLayer(last, batch, pass, step, batch.Of(last).destinations);
  return ThroughOutputLayer(batch, out, pass, step);
}

// It runs before the exchange, so that only a row's owner computes it.
SourceRows Model::ThroughInputLayer(const Batch& batch, SourceRows rows, Pass pass, int64_t step) {
  if (input_layer_ == nullptr) return rows;
  OperationRecorder recorder(device_);
  const Matrix in = Contiguous(rows, 0, batch.Of(0).local_sources, gathered_inputs_, recorder);
  recorder.Flush();
  return SourceRows::Of(input_layer_->Forward(in, pass, MasksOf(-1, batch, pass, step)));
}

Matrix Model::ThroughOutputLayer(const Batch& batch, Matrix rows, Pass pass, int64_t step) {
  if (output_layer_ == nullptr) return rows;
  return output_layer_->Forward(rows, pass, MasksOf(options_.layers, batch, pass, step));
}

// The norm comes before the exchange, so that batch norm counts each vertex once.
Matrix Model::ForwardPreNorm(int layer, const Fragment& fragment, SourceRows local, Pass pass,
                             const DropoutMasks& masks) {
  OperationRecorder recorder(device_);
  const Matrix in = Contiguous(local, 0, fragment.local_sources, messages_, recorder);
  recorder.Flush();
  const SourceRows sources =
      WithRemoteRows(fragment, SourceRows::Of(pre_norms_[layer]->Forward(in, pass, masks)), pass,
                     remote_normalized_[layer]);
  // The layer's own output must stay as it is for the backward pass, so the sum lies beside it.
  const int64_t count = fragment.destinations;
  const Matrix both = OutputOf(layer, pass, 2 * count);
  const Matrix sum = both.Rows(0, count);
  const Matrix branch = both.Rows(count, count);
  layers_[layer]->Forward(fragment, {sources, sources, false, edges_.Of(layer, fragment)}, pass,
                          masks, branch);
  device_.RunFused(FusedOperations{GatherRows{SourceRows::Of(in), nullptr, 0, sum},
                                   AddRows{branch, nullptr, sum}});
  return sum;
}

Matrix Model::ForwardLayer(int layer, const Batch& batch, Pass pass, int64_t step, int64_t rows) {
  const Fragment& fragment = batch.Of(layer);
  LayerInput in{hidden_, hidden_, TransformsFirstIn(pass, layer), edges_.Of(layer, fragment)};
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
  constexpr Pass kPass = Pass::kEvaluation;
  const Fragment& fragment = batch.fragments.front();
  const DropoutMasks masks = MasksOf(layer, batch, kPass, 0);
  if (layer == 0 && input_layer_ != nullptr) {
    in.own = in.messages = ThroughInputLayer(batch, in.messages, kPass, 0);
  }
  Matrix out;
  if (options_.recipe.pre_norm) {
    out = ForwardPreNorm(layer, fragment, in.messages, kPass, masks);
  } else {
    in.messages = WithRemoteRows(fragment, in.messages, kPass, remote_inputs_);
    in.edges = edges_.Of(layer, fragment);
    out = OutputOf(layer, kPass, fragment.destinations);
    layers_[layer]->Forward(fragment, in, kPass, masks, out);
  }
  return layer == options_.layers - 1 ? ThroughOutputLayer(batch, out, kPass, 0) : out;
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
  if (output_layer_ != nullptr) gradient = output_layer_->Backward(gradient, /*wanted=*/true);
  const bool reaches_inputs = options_.learns_inputs || input_layer_ != nullptr;
  for (int layer = options_.layers - 1; layer >= (reaches_inputs ? 0 : 1); --layer) {
    gradient = BackwardLayer(layer, batch.fragments[layer], gradient);
  }
  if (input_layer_ != nullptr) return input_layer_->Backward(gradient, options_.learns_inputs);
  if (reaches_inputs) return gradient;
  layers_.front()->Backward(batch.fragments.front(), gradient, nullptr);
  return {};
}

Matrix Model::BackwardLayer(int layer, const Fragment& fragment, Matrix gradient) {
  const bool pre_norm = options_.recipe.pre_norm;
  const Matrix residual = Shape(residual_gradient_, pre_norm ? gradient.rows : 0, gradient.columns);
  if (pre_norm) device_.Run(GatherRows{SourceRows::Of(gradient), nullptr, 0, residual});
  Array<float>& buffer = layer % 2 == 0 ? even_layer_gradient_ : odd_layer_gradient_;
  const Matrix in_gradient = Shape(buffer, fragment.source_count(), options_.InWidth(layer));
  layers_[layer]->Backward(fragment, gradient, &in_gradient);
  MaskRemoteGradients(layer, fragment, in_gradient);
  Matrix local = ReturnRemoteGradients(fragment, in_gradient);
  if (!pre_norm) return local;
  local = pre_norms_[layer]->Backward(local, /*wanted=*/true);
  device_.Run(AddRows{residual, nullptr, local});
  return local;
}

// A row's owner would discard its gradient wherever ReLU or dropout gave 0. This worker received
// the row, so it can do that first, and then most of what it sends back is zero.
void Model::MaskRemoteGradients(int layer, const Fragment& fragment, Matrix in_gradient) {
  if (!skips_sent_zeros_ || fragment.remote_sources == 0 || layer == 0 ||
      options_.recipe.pre_norm || !layers_[layer - 1]->ends_with_relu()) {
    return;
  }
  const Matrix sources{outputs_[layer - 1].data(), in_gradient.rows, in_gradient.columns,
                       in_gradient.columns};
  device_.Run(ActivateBackward{Dropout::Of(0),
                               sources.Rows(fragment.local_sources, fragment.remote_sources),
                               in_gradient.Rows(fragment.local_sources, fragment.remote_sources)});
}

SourceRows Model::WithRemoteRows(const Fragment& fragment, SourceRows local, Pass pass,
                                 Array<float>& buffer) {
  const Matrix remote = Shape(buffer, fragment.remote_sources, local.width);
  ReceiveRemoteRows(fragment, local, pass, remote);
  local.remote = remote.data;
  return local;
}

void Model::ReceiveRemoteRows(const Fragment& fragment, SourceRows in, Pass pass, Matrix remote) {
  const int64_t bytes = shuffle_.Receive(fragment, in, pass, remote);
  if (pass == Pass::kTraining) bytes_exchanged_ += bytes;
}

Matrix Model::ReturnRemoteGradients(const Fragment& fragment, Matrix gradient) {
  bytes_exchanged_ += shuffle_.Return(fragment, gradient);
  return gradient.Rows(0, fragment.local_sources);
}

}  // namespace cleave
