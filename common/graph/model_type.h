#pragma once

#include <stdexcept>
#include <string>

namespace cleave {

enum class ModelType { kSage, kGcn, kGat };

inline ModelType ModelTypeNamed(const std::string& name) {
  if (name == "sage") return ModelType::kSage;
  if (name == "gcn") return ModelType::kGcn;
  if (name == "gat") return ModelType::kGat;
  throw std::invalid_argument("model.type '" + name + "' is unknown");
}

// Whether stored self-loops give way to one that is never sampled away.
inline bool ReplacesLoops(ModelType type) { return type != ModelType::kSage; }

inline bool WeighsByDegree(ModelType type) { return type == ModelType::kGcn; }

// Features need no gradient, so the input layer reads its edges by source only to learn attention.
inline bool NeedsEdgesBySource(ModelType type, int layer) {
  return layer > 0 || type == ModelType::kGat;
}

}  // namespace cleave
