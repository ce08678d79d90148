#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cleave {

// The inputs that are learned, like torch.nn.Embedding with a row for each vertex. Vertex types
// without features have them, and with model.embed_ids all do. `types` is empty if none does.
struct EmbeddingOptions {
  // The start of their tensors' names.
  static constexpr char kPrefix[] = "embeddings.";

  struct Type {
    std::string tensor;  // Its name in a model's file.
    int32_t index;       // Among the dataset's vertex types.
    int32_t first;       // The number of its first vertex.
    int32_t count;
  };

  std::vector<Type> types = {};
  int64_t width = 0;
  int64_t seed = 0;
  bool beside_features = false;  // Whether features may follow the embedding in an input row.
};

}  // namespace cleave
