#pragma once

#include "worker/models/layer.h"
#include "worker/models/operation_recorder.h"

namespace cleave {

// The model's layer norm or batch norm, in place. It records operations, and may leave them
// pending.
//
// In training, batch norm spans the rows of all workers, with one all-reduce in each direction. So
// every worker must make those calls once for each pass, even with no rows.
class Normalization {
 public:
  // `index` is as in NormPrefix. `recorder` must outlive it.
  Normalization(const LayerSetup& setup, int index, OperationRecorder& recorder);

  bool is_by_batch() const { return running_mean_.rows > 0; }

  // Standardises and scales `rows`. Returns the bias, which the caller must add.
  const float* Forward(Matrix rows, Pass pass);
  // Takes the gradient of the output with that bias.
  void Backward(Matrix gradient);

 private:
  void MeasureBatch(Matrix rows, Pass pass);
  void BatchNormBackwardOf(Matrix gradient);

  Device& device_;
  Parameters& parameters_;
  Collectives& collectives_;
  OperationRecorder& recorder_;
  ParameterBlock gain_, bias_, running_mean_, running_variance_;

  Matrix statistics_, standardized_;  // Of the latest forward pass.
  Array<float> statistics_buffer_{device_.stream()};
  Array<float> standardized_buffer_{device_.stream()};
  Array<float> products_{device_.stream()};
  Array<float> reduced_{device_.stream()};
};

}  // namespace cleave
