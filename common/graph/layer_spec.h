#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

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
  bool replaces_loops() const { return weighs_by_degree() || attends(); }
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
};

inline constexpr LayerSpec kSage = {};
inline constexpr LayerSpec kGcn = {LayerSpec::Message::kDegree, LayerSpec::Aggregation::kSum,
                                   LayerSpec::Update::kLinear};
inline constexpr LayerSpec kGat = {LayerSpec::Message::kSource, LayerSpec::Aggregation::kAttention,
                                   LayerSpec::Update::kLinear};
inline constexpr LayerSpec kGin = {LayerSpec::Message::kSource, LayerSpec::Aggregation::kSum,
                                   LayerSpec::Update::kMlp};

inline LayerSpec LayerNamed(const std::string& name) {
  if (name == "sage") return kSage;
  if (name == "gcn") return kGcn;
  if (name == "gat") return kGat;
  if (name == "gin") return kGin;
  throw std::invalid_argument("model.type '" + name + "' is unknown");
}

struct ModelOptions {
  int64_t InWidth(int layer) const { return layer == 0 ? features : hidden; }
  int64_t OutWidth(int layer) const { return layer == layers - 1 ? classes : hidden; }

  LayerSpec type = {};
  int layers = 1;
  int64_t features = 1;
  int64_t hidden = 1;
  int64_t classes = 1;
  int64_t heads = 1;
  double dropout = 0;
  int64_t seed = 0;
};

}  // namespace cleave
