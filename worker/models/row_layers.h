#pragma once

// The parts of a model that need no edges: its input and output layers, and pre-norm's norms.

#include <memory>
#include <vector>

#include "worker/models/layer.h"

namespace cleave {

// Like a torch.nn.Module on a matrix. As for a Layer, calls queue work on the device, there may be
// no rows, and one thread at a time uses it.
class RowLayer {
 public:
  virtual ~RowLayer() = default;

  // The result is contiguous, and valid until the next pass. After a training pass, it and `in`
  // stay unchanged until Backward.
  virtual Matrix Forward(Matrix in, Pass pass, const DropoutMasks& masks) = 0;
  // Adds to its parameters' gradients, and may overwrite `gradient`. Returns the gradient of `in`,
  // or nothing if that is not `wanted`.
  virtual Matrix Backward(Matrix gradient, bool wanted) = 0;
};

// A linear map or a module, and then the activation and dropout.
std::unique_ptr<RowLayer> MakeInputLayer(const LayerSetup& setup);
// A linear map or a module, which with pre-norm follows a last norm.
std::unique_ptr<RowLayer> MakeOutputLayer(const LayerSetup& setup);
// The norm before the layer `setup.index`.
std::unique_ptr<RowLayer> MakePreNorm(const LayerSetup& setup);
// A torch.nn.Linear, whose parameters' names start with `prefix`. The references must outlive it.
std::unique_ptr<RowLayer> MakeLinear(Device& device, Parameters& parameters,
                                     const std::string& prefix);

}  // namespace cleave
