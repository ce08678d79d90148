#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace cleave {

// A layer, as a choice for each of its stages. The protocol's LayerConfig describes them.
struct LayerSpec {
  enum class Message : uint8_t { kSource, kProjected, kDegree };
  enum class Aggregation : uint8_t { kMean, kSum, kMax, kAttention };
  enum class Update : uint8_t { kConcat, kLinear, kMlp };

  bool operator==(const LayerSpec&) const = default;

  bool projects() const { return message == Message::kProjected; }
  bool weighs_by_degree() const { return message == Message::kDegree; }
  bool attends() const { return aggregation == Aggregation::kAttention; }
  // Whether stored self-loops give way to one that is never sampled away.
  bool replaces_loops() const { return weighs_by_degree() || (attends() && !relational); }
  // As in PyG's SAGEConv, unless the convolution has a weight of that name.
  const char* projection_name() const {
    return update == Update::kConcat && !attends() ? "lin." : "project.";
  }
  // Features need no gradient, so the input layer has one only for weights before its edges.
  bool NeedsEdgesBySource(int layer) const { return layer > 0 || attends() || projects(); }

  Message message = Message::kSource;
  Aggregation aggregation = Aggregation::kMean;
  Update update = Update::kConcat;
  bool normalizes = false;
  bool residual = false;
  bool relational = false;  // Each edge type has weights of its own, and each vertex type a root's.
  bool weighs_edges = false;
};

inline constexpr LayerSpec kSage = {};
inline constexpr LayerSpec kGcn = {LayerSpec::Message::kDegree, LayerSpec::Aggregation::kSum,
                                   LayerSpec::Update::kLinear};
inline constexpr LayerSpec kGat = {LayerSpec::Message::kSource, LayerSpec::Aggregation::kAttention,
                                   LayerSpec::Update::kLinear};
inline constexpr LayerSpec kGin = {LayerSpec::Message::kSource, LayerSpec::Aggregation::kSum,
                                   LayerSpec::Update::kMlp};
inline constexpr LayerSpec kRgcn = {.update = LayerSpec::Update::kLinear, .relational = true};
inline constexpr LayerSpec kRgat = {.aggregation = LayerSpec::Aggregation::kAttention,
                                    .update = LayerSpec::Update::kLinear,
                                    .relational = true};

inline LayerSpec LayerNamed(const std::string& name) {
  if (name == "sage") return kSage;
  if (name == "gcn") return kGcn;
  if (name == "gat") return kGat;
  if (name == "gin") return kGin;
  if (name == "rgcn") return kRgcn;
  if (name == "rgat") return kRgat;
  throw std::invalid_argument("model.type '" + name + "' is unknown");
}

// A regression target is learned as (target - mean) / deviation.
struct OutputScale {
  double ToTarget(double output) const { return output * deviation + mean; }
  double ToOutput(double target) const { return (target - mean) / deviation; }

  double mean = 0;
  double deviation = 1;
};

struct ModelOptions {
  int64_t InWidth(int layer) const { return layer == 0 ? features : hidden; }
  int64_t OutWidth(int layer) const { return layer == layers - 1 ? classes : hidden; }

  LayerSpec type = {};
  int layers = 1;
  int64_t features = 1;  // Of the widest vertex type; the others' rows are padded with zeros.
  int64_t hidden = 1;
  int64_t classes = 1;
  int64_t heads = 1;
  double dropout = 0;
  int64_t seed = 0;
  std::vector<int64_t> input_widths = {};  // By vertex type.
  std::vector<int32_t> source_types = {};  // By edge type.
  int64_t bases = 0;
  bool learns_inputs = false;
  bool scores_relations = false;                // Has DistMult's vector for each edge type.
  std::vector<OutputScale> output_scales = {};  // For each output, or empty.
};

}  // namespace cleave
