#pragma once

#include <memory>
#include <span>

#include "worker/models/convolution.h"
#include "worker/models/row_layers.h"

namespace cleave {

// The PyTorch modules that one model names, already built. worker/torch implements it. The model
// owns their weights, so the all-reduce, the optimiser and checkpoints treat those as any others.
class Modules {
 public:
  virtual ~Modules() = default;

  // Under their names in the model's file.
  virtual std::span<const ModuleTensor> tensors() const = 0;

  // This must outlive what these return.
  virtual std::unique_ptr<Convolution> MakeConvolution(const LayerSetup& setup,
                                                       OperationRecorder& recorder) = 0;
  virtual std::unique_ptr<RowLayer> MakeBefore(const LayerSetup& setup) = 0;
  virtual std::unique_ptr<RowLayer> MakeAfter(const LayerSetup& setup) = 0;
};

}  // namespace cleave
