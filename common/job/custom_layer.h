#pragma once

// How a job spells FusedStages and a LayerRecipe, in the section model.layer.

#include <string_view>
#include <vector>

namespace cleave {

// The model.type whose stages that section chooses.
inline constexpr char kCustomLayer[] = "custom";

// Each is in the order of its enum, and starts with the default.
inline std::vector<std::string_view> MessageNames() { return {"source", "projected", "degree"}; }
inline std::vector<std::string_view> AggregationNames() {
  return {"mean", "sum", "max", "attention"};
}
inline std::vector<std::string_view> UpdateNames() { return {"concat", "linear", "mlp"}; }
inline std::vector<std::string_view> NormNames() { return {"none", "layer", "batch"}; }
inline std::vector<std::string_view> ActivationNames() { return {"relu", "gelu"}; }

}  // namespace cleave
