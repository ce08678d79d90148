#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/model/layer_type.h"
#include "common/model/named_tensor.h"

namespace cleave {

// DistMult's parameter, which has a vector for each edge type.
inline constexpr char kDecoderWeights[] = "decoder.weight";

// A regression target is learned as (target - mean) / deviation.
struct OutputScale {
  double ToTarget(double output) const { return output * deviation + mean; }
  double ToOutput(double target) const { return (target - mean) / deviation; }

  double mean = 0;
  double deviation = 1;
};

// What surrounds each convolution, whatever its type. A layer is
//
//   dropout(activation(norm(convolution(x) + residual(x))))
//
// or with `pre_norm`, x + dropout(activation(convolution(norm(x)))).
struct LayerRecipe {
  enum class Norm : uint8_t { kNone, kLayer, kBatch };
  // An identity becomes a linear map where the widths differ.
  enum class Residual : uint8_t { kNone, kIdentity, kLinear };
  enum class Activation : uint8_t { kRelu, kGelu };

  Norm norm = Norm::kNone;
  Residual residual = Residual::kNone;
  Activation activation = Activation::kRelu;
  bool pre_norm = false;  // It needs a norm, no `residual`, and an input and an output layer.
};

// A PyTorch module that a job names, as "PACKAGE.MODULE:NAME", with a JSON object of arguments.
struct PythonModule {
  std::string name;
  std::string args = "{}";
};

// What may come before the first layer, and after the last. It treats each row by itself.
struct EndLayer {
  std::optional<PythonModule> module = {};  // If absent, it is a linear map.
};

// An edge task's MLP, whose input is both ends' embeddings, their product, and `edge_inputs` more.
struct EdgeDecoderOptions {
  static constexpr char kHidden[] = "decoder.lins.0.";
  static constexpr char kOutput[] = "decoder.lins.1.";
  // A linear map from the `edge_inputs` straight to the outputs.
  static constexpr char kSkipWeights[] = "decoder.skip.weight";
  static constexpr int64_t kEmbeddingsPerEdge = 3;

  int64_t edge_inputs = 0;
  int64_t outputs = 1;
};

// A whole model: a stack of layers of one type, with the widths that its job and dataset give it.
struct ModelOptions {
  // Whether a layer's convolution gives the model's outputs. It then has no recipe around it.
  bool IsBare(int layer) const { return layer == layers - 1 && !output_layer; }
  // Of the layer itself, without an input or an output layer.
  int64_t InWidth(int layer) const { return layer == 0 && !input_layer ? features : hidden; }
  int64_t OutWidth(int layer) const { return IsBare(layer) ? classes : hidden; }
  // The values that the model gives for each of the task's targets.
  int64_t TaskOutputs() const { return edge_decoder ? edge_decoder->outputs : classes; }

  // Whether a layer adds its input through a linear map, and whether it has a norm after that.
  bool MapsResidual(int layer) const;
  bool NormalizesOutput(int layer) const {
    return recipe.norm != LayerRecipe::Norm::kNone && !recipe.pre_norm && !IsBare(layer);
  }
  bool HasBatchNorm() const {
    return recipe.norm == LayerRecipe::Norm::kBatch && (layers > 1 || output_layer);
  }
  // Each one that the model names.
  std::vector<PythonModule> Modules() const;
  SamplerNeeds Needs() const;

  std::shared_ptr<const LayerType> type = LayerTypeNamed("sage");
  int layers = 1;
  int64_t features = 1;  // The width of an input row, which InputPlan lays out.
  int64_t hidden = 1;
  int64_t classes = 1;  // The width of a vertex's output, whatever the task.
  int64_t heads = 1;
  double dropout = 0;
  int64_t seed = 0;
  std::vector<int64_t> input_widths = {};  // By vertex type.
  std::vector<int32_t> source_types = {};  // By edge type: the vertex type that its edges leave.
  int64_t bases = 0;                       // R-GCN's num_bases, or 0 for none.
  bool edge_weights = false;               // Messages are multiplied by their edges' weights.
  bool learns_inputs = false;              // Some input rows are learned embeddings.
  bool scores_relations = false;           // Has kDecoderWeights.
  std::vector<OutputScale> output_scales = {};  // For each of TaskOutputs, or empty.
  LayerRecipe recipe = {};
  std::optional<EndLayer> input_layer = {};
  std::optional<EndLayer> output_layer = {};
  std::optional<PythonModule> module = {};  // Only for model.type torch.
  int64_t edge_width = 0;                   // The inputs that each edge adds to its message.
  std::optional<EdgeDecoderOptions> edge_decoder = {};
  bool temporal = false;  // Each target sees the graph as it was at its own time.
  // If not 0, an edge's last inputs are its age, which is measured against this (edge_ages.h).
  int64_t time_span = 0;
};

// The start of the names of the input and the output layer's parameters.
inline constexpr char kInputLayerPrefix[] = "input.";
inline constexpr char kOutputLayerPrefix[] = "output.";

// The same for a layer's norm, as in PyG's BasicGNN. With pre-norm, the one before the output layer
// comes after the last layer's.
std::string NormPrefix(const ModelOptions& model, int layer);

// A tensor of a Python module. Only a worker that has built the module knows these.
struct ModuleTensor {
  NamedTensor initial;
  bool trained = true;       // Otherwise it is a buffer, or frozen.
  std::string tied_to = {};  // If not empty, an earlier tensor that it is another name for.
};

// Every dense parameter: each layer's in turn, and then the rest. Learned embeddings are apart.
ParameterLayout LayoutOf(const ModelOptions& model, std::span<const ModuleTensor> modules = {});

}  // namespace cleave
