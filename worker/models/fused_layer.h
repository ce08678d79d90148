#pragma once

#include <memory>

#include "common/model/fused_stages.h"
#include "worker/models/layer.h"

namespace cleave {

// A layer whose gradients are written by hand, but for a PyTorch module's. It runs those of these
// stages that `stages` and the model's recipe choose, and a bare one ends before the residual:
//
//   projection, convolution, the MLP's second map, residual, norm, activation and dropout
//
// The stages after the convolution are fused with it, so a CPU takes each tile of rows through all
// of them while it is in the cache. Buffers are reused, so a steady step allocates nothing large.
std::unique_ptr<Layer> MakeFusedLayer(const LayerSetup& setup, const FusedStages& stages);

}  // namespace cleave
