#pragma once

#include <memory>

#include "common/model/fused_stages.h"
#include "worker/models/layer.h"

namespace cleave {

// The built-in layers, with gradients written by hand. Each runs those of these stages that
// `stages` chooses, and the last layer of a model ends before the residual:
//
//   projection, convolution, the MLP's second map, residual, layer norm, ReLU and dropout
//
// The stages after the convolution are fused with it, so a CPU takes each tile of rows through all
// of them while it is in the cache. Buffers are reused, so a steady step allocates nothing large.
std::unique_ptr<Layer> MakeFusedLayer(const LayerSetup& setup, const FusedStages& stages);

}  // namespace cleave
