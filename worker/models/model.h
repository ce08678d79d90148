#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/model_type.h"
#include "worker/collectives/collectives.h"
#include "worker/device.h"
#include "worker/models/layer.h"
#include "worker/models/parameters.h"

namespace cleave {

struct ModelOptions {
  ModelType type = ModelType::kSage;
  int layers = 1;
  int64_t features = 1;
  int64_t hidden = 1;
  int64_t classes = 1;
  int64_t heads = 1;
  double dropout = 0;
  int64_t seed = 0;
};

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

  // Evaluates one layer on a batch of one fragment, whose input rows have the values `in`.
  Matrix EvaluateLayer(int layer, const Batch& batch, SourceRows in);

  // Adds this worker's share to every weight's gradient, after a training pass on `batch`.
  void Backward(const Batch& batch, Matrix logits_gradient);

  int layers() const { return options_.layers; }
  int64_t OutWidth(int layer) const { return stages_[layer].out_width; }
  Parameters& parameters() { return parameters_; }
  // Sent to other workers by training passes, forward and backward.
  int64_t bytes_exchanged() const { return bytes_exchanged_; }

 private:
  struct Stage {
    std::unique_ptr<Layer> layer;
    int64_t in_width;
    int64_t out_width;
    // The layer's output, followed by the remote rows that the next layer receives.
    Array<float> output;
  };

  // Returns the layer's output, followed by `spare_rows` more.
  Matrix Compute(int layer, const Batch& batch, const Fragment& fragment, SourceRows in, Pass pass,
                 int64_t step, int64_t spare_rows);
  SourceRows WithRemoteRows(const Fragment& fragment, SourceRows local, Pass pass);
  void ReceiveRemoteRows(const Fragment& fragment, SourceRows in, Pass pass, Matrix remote);
  void ReturnRemoteGradients(const Fragment& fragment, Matrix in_gradient);

  const ModelOptions options_;
  Device& device_;
  Collectives& collectives_;
  Parameters parameters_;
  std::vector<Stage> stages_;
  Array<float> remote_inputs_;
  Array<float> shuffled_;
  Array<float> even_layer_gradient_;
  Array<float> odd_layer_gradient_;
  int64_t bytes_exchanged_ = 0;
};

}  // namespace cleave
