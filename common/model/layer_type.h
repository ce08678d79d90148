#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "common/model/parameter_layout.h"
#include "common/model/sampler_needs.h"

namespace cleave {

struct ModelOptions;

// The keys of a job's `model` that a type of layer takes, beyond those that all do.
struct LayerSettings {
  bool heads = false;
  bool bases = false;
  bool edge_weights = false;
};

// What one layer holds during a training step, in floats, for estimates of memory and time.
struct LayerFootprint {
  double weights = 0;           // Multiplications for each destination too. Biases do not count.
  double aggregated_width = 0;  // Of a destination's aggregated row, before the GEMM.
  double kept_width = 0;        // What else the backward pass needs for each destination.
  double heads = 0;             // Attention scores for each edge.
  // Whether it needs its input rows contiguous, and so copies those that are read through an index.
  bool gathers_input = false;
  double source_copies = 0;  // Further rows, as wide as the input, for each source.
  double edge_width = 0;     // What else it holds for each edge.
};

// The one description of a type of layer, which every program shares: the client checks models
// against it, the coordinator plans memory by it, samplers build fragments for it, and a worker's
// Layer computes it. Immutable. `index` counts layers from the input.
class LayerType {
 public:
  virtual ~LayerType() = default;

  // Its model.type.
  virtual std::string_view name() const = 0;
  virtual LayerSettings settings() const { return {}; }
  // ModelOptions::Needs adds what follows from the rest of the job.
  virtual SamplerNeeds needs() const { return {}; }

  // These two are for the convolution, without the LayerRecipe around it.
  virtual void DeclareParameters(const ModelOptions& model, int index,
                                 ParameterLayout& layout) const = 0;
  virtual LayerFootprint Footprint(const ModelOptions& model, int index) const = 0;
};

// The model.type whose convolution is a PyTorch module.
inline constexpr char kTorchLayer[] = "torch";
// The one that only averages neighbours, and has no weights.
inline constexpr char kLightGcnLayer[] = "lightgcn";

// The values of model.type other than "custom", which is MakeFusedLayerType's.
std::vector<std::string_view> LayerTypeNames();
// Throws std::invalid_argument unless `name` is one of those.
std::shared_ptr<const LayerType> LayerTypeNamed(std::string_view name);

}  // namespace cleave
