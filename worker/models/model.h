#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/graph/batch.h"
#include "common/model/model_options.h"
#include "worker/devices/device.h"
#include "worker/models/edge_lookup.h"
#include "worker/models/layer.h"
#include "worker/models/parameters.h"
#include "worker/models/row_layers.h"
#include "worker/models/row_shuffle.h"

namespace cleave {

// What a model needs from elsewhere, if its options say so. Both must outlive it.
struct ModelResources {
  const EdgeTable* edges = nullptr;
  Modules* modules = nullptr;
};

// One worker's copy of the network: its parameters, its layers, and the exchange of rows between
// them. Before each layer the workers of a replica exchange rows by the fragment's shuffle index,
// so all of them must make the same calls, even with empty batches. There is no autograd: each
// Layer has its own backward pass, and activations lie in buffers that every step reuses.
//
// Calls queue work on the device, and need not wait for it. One thread at a time may use a model.
class Model {
 public:
  // `device` and `collectives` must outlive the model. It starts with its seed's random weights.
  Model(ModelOptions options, Device& device, Collectives& collectives,
        ModelResources resources = {}, const LayerFactory& make_layer = MakeLayer);
  // Its layers refer to it.
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  // Returns the targets' outputs, valid until the next pass. `features` are those of the batch's
  // input rows, and must last as long. `step` keys a training pass's dropout.
  Matrix Forward(const Batch& batch, SourceRows features, Pass pass, int64_t step = 0);
  // Whether the first layer reads fixed features as they are, which an InputExchange can bring.
  bool ReadsFixedInputs() const {
    return !options_.learns_inputs && input_layer_ == nullptr && !options_.recipe.pre_norm;
  }
  // Only if so. As Forward, where `sources` already has the rows of the remote sources.
  Matrix ForwardFromSources(const Batch& batch, SourceRows sources, Pass pass, int64_t step);
  // The input of that pass's last layer, whose first rows are the targets'.
  SourceRows hidden() const { return hidden_; }

  // Adds this worker's share to every weight's gradient, after a training pass on `batch`. If
  // inputs are learned, returns the whole gradient of the batch's input rows, and otherwise no
  // rows.
  Matrix Backward(const Batch& batch, Matrix outputs_gradient);

  // For layer-wise inference: evaluates one layer on a batch of one fragment. `in` has the rows of
  // the local sources. The result is valid until the next call.
  Matrix EvaluateLayer(int layer, const Batch& batch, LayerInput in);
  // See Layer. The messages of `count` rows are valid until the next call.
  bool TransformsFirst(int layer) const { return layers_[layer]->transforms_first(); }
  Matrix TransformMessages(int layer, SourceRows in, int64_t count);

  // The exchange before a layer, for a task that reads other workers' outputs. It returns `local`
  // with the remote sources' rows, which it receives into `buffer`.
  SourceRows WithRemoteRows(const Fragment& fragment, SourceRows local, Pass pass,
                            Array<float>& buffer);
  // Its reverse. Takes the gradient of all sources, and returns the local sources' rows of it, to
  // which it has added the other workers' shares.
  Matrix ReturnRemoteGradients(const Fragment& fragment, Matrix gradient);

  const ModelOptions& options() const { return options_; }
  Parameters& parameters() { return parameters_; }
  // DistMult's vector for each edge type, or no rows.
  ParameterBlock relations() const { return relations_; }
  // Sent to other workers by training passes so far, forward and backward.
  int64_t bytes_exchanged() const { return bytes_exchanged_; }

 private:
  // Computes a layer from `hidden_`, and returns `rows` rows of which the first are its output.
  Matrix ForwardLayer(int layer, const Batch& batch, Pass pass, int64_t step, int64_t rows);
  // The same for x + layer(norm(x)), where `local` has x for the local sources.
  Matrix ForwardPreNorm(int layer, const Fragment& fragment, SourceRows local, Pass pass,
                        const DropoutMasks& masks);
  // Returns the gradient of the layer's local sources.
  Matrix BackwardLayer(int layer, const Fragment& fragment, Matrix gradient);
  void MaskRemoteGradients(int layer, const Fragment& fragment, Matrix in_gradient);
  // These two return their rows as they are if the model has no such layer.
  SourceRows ThroughInputLayer(const Batch& batch, SourceRows rows, Pass pass, int64_t step);
  Matrix ThroughOutputLayer(const Batch& batch, Matrix rows, Pass pass, int64_t step);
  bool TransformsFirstIn(Pass pass, int layer) const {
    return pass == Pass::kEvaluation && TransformsFirst(layer);
  }
  DropoutMasks MasksOf(int layer, const Batch& batch, Pass pass, int64_t step) const;
  // Training keeps every layer's output, and evaluation only the latest two.
  Matrix OutputOf(int layer, Pass pass, int64_t rows);
  void ReceiveRemoteRows(const Fragment& fragment, SourceRows in, Pass pass, Matrix remote);

  const ModelOptions options_;
  Device& device_;
  EdgeLookup edges_;
  RowShuffle shuffle_;
  const bool skips_sent_zeros_;  // Gloo leaves zeros out of what it sends, and NCCL does not.
  Parameters parameters_;
  ParameterBlock relations_;
  std::vector<std::unique_ptr<Layer>> layers_;
  std::unique_ptr<RowLayer> input_layer_, output_layer_;
  // These two are by layer, and empty without pre-norm.
  std::vector<std::unique_ptr<RowLayer>> pre_norms_;
  std::vector<Array<float>> remote_normalized_;
  // Each layer's output, followed by the remote rows that the next layer receives.
  std::vector<Array<float>> outputs_;
  SourceRows hidden_ = {};
  Array<float> messages_{device_.stream()};
  Array<float> gathered_inputs_{device_.stream()};
  Array<float> residual_gradient_{device_.stream()};
  Array<float> remote_inputs_{device_.stream()};
  Array<float> even_layer_gradient_{device_.stream()};
  Array<float> odd_layer_gradient_{device_.stream()};
  int64_t bytes_exchanged_ = 0;
};

}  // namespace cleave
