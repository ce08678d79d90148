#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cleave {

// The inputs that are learned, for the vertex types without features or for all.
struct EmbeddingOptions {
  // The start of their tensors' names.
  static constexpr char kPrefix[] = "embeddings.";

  struct Type {
    std::string tensor;  // Its name in a model's file.
    int32_t index;
    int32_t first;  // The number of its first vertex.
    int32_t count;
  };

  std::vector<Type> types = {};
  int64_t width = 0;
  int64_t seed = 0;
  bool beside_features = false;  // Whether a row may go on with features, which must be kept.
};

}  // namespace cleave
