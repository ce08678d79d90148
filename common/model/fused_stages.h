#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>

#include "common/model/layer_type.h"

namespace cleave {

// The built-in layers are one family, with a choice for each stage of message passing. A job's
// model.layer makes the same choices, and the protocol's LayerConfig describes them.
struct FusedStages {
  enum class Message : uint8_t { kSource, kProjected, kDegree };
  enum class Aggregation : uint8_t { kMean, kSum, kMax, kAttention, kDynamicAttention };
  enum class Update : uint8_t { kConcat, kLinear, kMlp };

  auto operator<=>(const FusedStages&) const = default;

  bool projects() const { return message == Message::kProjected; }
  bool attends() const { return aggregation == Aggregation::kAttention || is_gatv2(); }
  bool is_gatv2() const { return aggregation == Aggregation::kDynamicAttention; }
  bool takes_maximum() const { return aggregation == Aggregation::kMax; }

  // How PyG's names begin for the linear map after a mean, sum or maximum, with kConcat or kMlp.
  const char* linear_name() const { return update == Update::kConcat ? "lin_l." : "nn.lins.0."; }
  // The same for the projection: as in SAGEConv, unless the convolution has a weight of that name.
  const char* projection_name() const {
    return update == Update::kConcat && !attends() ? "lin." : "project.";
  }

  Message message = Message::kSource;
  Aggregation aggregation = Aggregation::kMean;
  Update update = Update::kConcat;
  bool relational = false;  // Each edge type has weights of its own, and each vertex type a root's.
};

// `name` is its model.type.
std::shared_ptr<const LayerType> MakeFusedLayerType(std::string name, const FusedStages& stages);
// Null unless MakeFusedLayerType made `type`. It lasts as long as `type` does.
const FusedStages* FusedStagesOf(const LayerType& type);

}  // namespace cleave
