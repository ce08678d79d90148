#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "common/graph/batch.h"
#include "common/model/model_options.h"
#include "worker/devices/device.h"
#include "worker/models/layer.h"
#include "worker/models/parameters.h"
#include "worker/models/row_shuffle.h"

namespace cleave {

// One worker's copy of the network. Before each layer the workers of a replica exchange rows by the
// fragment's shuffle index, so all of them must make the same calls, even with empty batches.
// Gradients are written by hand, into buffers that every step reuses.
class Model {
 public:
  // `device` and `collectives` outlive the model.
  Model(const ModelOptions& options, Device& device, Collectives& collectives);

  // Returns the targets' logits, valid until the next pass. `features` are those of the batch's
  // input rows, and must last as long. `step` keys a training pass's dropout.
  Matrix Forward(const Batch& batch, SourceRows features, Pass pass, int64_t step = 0);

  // The input of that pass's last layer, whose first rows are the targets'.
  SourceRows hidden() const { return hidden_; }

  // Evaluates one layer on a batch of one fragment. `in` has the rows of the local sources.
  Matrix EvaluateLayer(int layer, const Batch& batch, LayerInput in);
  bool Narrows(int layer) const { return layers_[layer].narrows(); }
  // The messages of `count` rows for such a layer, valid until the next call.
  Matrix Narrow(int layer, SourceRows in, int64_t count);

  // Adds this worker's share to every weight's gradient, after a training pass on `batch`. If
  // inputs are learned, returns the whole gradient of the batch's input rows.
  Matrix Backward(const Batch& batch, Matrix logits_gradient);

  // The exchange before a layer, and its reverse, which returns the local sources' gradient.
  SourceRows WithRemoteRows(const Fragment& fragment, SourceRows local, Pass pass,
                            Array<float>& buffer);
  Matrix ReturnRemoteGradients(const Fragment& fragment, Matrix gradient);

  const ModelOptions& options() const { return options_; }
  Parameters& parameters() { return parameters_; }
  // DistMult's vector for each edge type, or no rows.
  Parameters::Block relations() const { return relations_; }
  // Sent to other workers by training passes, forward and backward.
  int64_t bytes_exchanged() const { return bytes_exchanged_; }

 private:
  Masks MasksOf(int layer, const Batch& batch, Pass pass, int64_t step) const;
  // Evaluation keeps only the latest two.
  Matrix OutputOf(int layer, Pass pass, int64_t rows);
  void ReceiveRemoteRows(const Fragment& fragment, SourceRows in, Pass pass, Matrix remote);

  const ModelOptions options_;
  Device& device_;
  RowShuffle shuffle_;
  Parameters parameters_;
  Parameters::Block relations_;
  std::deque<Layer> layers_;
  // Each layer's output, followed by the remote rows that the next layer receives.
  std::vector<Array<float>> outputs_;
  SourceRows hidden_ = {};
  Array<float> narrowed_;
  Array<float> remote_inputs_;
  Array<float> even_layer_gradient_;
  Array<float> odd_layer_gradient_;
  int64_t bytes_exchanged_ = 0;
};

}  // namespace cleave
