#pragma once

// How a job spells FusedStages, in the section model.layer.

#include <string_view>
#include <vector>

namespace cleave {

// The model.type that has such a section.
inline constexpr char kCustomLayer[] = "custom";

// Each is in the order of its enum in FusedStages, and starts with the default.
inline std::vector<std::string_view> MessageNames() { return {"source", "projected", "degree"}; }
inline std::vector<std::string_view> AggregationNames() {
  return {"mean", "sum", "max", "attention"};
}
inline std::vector<std::string_view> UpdateNames() { return {"concat", "linear", "mlp"}; }

}  // namespace cleave
