#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/model/layer_type.h"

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

// A whole model: a stack of layers of one type, with the widths that its job and dataset give it.
struct ModelOptions {
  bool IsLast(int layer) const { return layer == layers - 1; }
  int64_t InWidth(int layer) const { return layer == 0 ? features : hidden; }
  int64_t OutWidth(int layer) const { return IsLast(layer) ? classes : hidden; }

  SamplerNeeds Needs() const {
    SamplerNeeds needs = type->needs();
    needs.edge_weights = edge_weights;
    return needs;
  }

  std::shared_ptr<const LayerType> type = LayerTypeNamed("sage");
  int layers = 1;
  int64_t features = 1;  // Of the widest vertex type; the others' rows are padded with zeros.
  int64_t hidden = 1;
  int64_t classes = 1;  // The width of the output, whatever the task.
  int64_t heads = 1;
  double dropout = 0;
  int64_t seed = 0;
  std::vector<int64_t> input_widths = {};  // By vertex type.
  std::vector<int32_t> source_types = {};  // By edge type: the vertex type that its edges leave.
  int64_t bases = 0;                       // R-GCN's num_bases, or 0 for none.
  bool edge_weights = false;               // Messages are multiplied by their edges' weights.
  bool learns_inputs = false;              // Some input rows are learned embeddings.
  bool scores_relations = false;           // Has kDecoderWeights.
  std::vector<OutputScale> output_scales = {};  // For each output, or empty.
};

// Every dense parameter: each layer's in turn, and then the decoder's. Learned embeddings are
// apart.
ParameterLayout LayoutOf(const ModelOptions& model);

}  // namespace cleave
