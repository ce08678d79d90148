#pragma once

// After EmbedPart (arXiv 2604.01000): vertices that a model maps alike tend to be neighbours.

#include <span>
#include <vector>

#include "partition/vertices/partitioners.h"

namespace cleave {

// A row for each vertex.
struct Embeddings {
  std::span<const float> operator[](int32_t vertex) const {
    return std::span(values).subspan(vertex * width, width);
  }

  int64_t width = 0;
  std::vector<float> values;
};

// The nearest of `clusters` centres, for each vertex. Spherical k-means finds them from the `seeds`
// of highest degree.
std::vector<int32_t> ClusterEmbeddings(const Adjacency& graph, const Embeddings& embeddings,
                                       std::span<const int32_t> seeds, int clusters,
                                       const Effort& effort);

// Makes a part of each cluster, evens them out, and moves vertices towards their neighbours.
Owners EmbedPartition(const PartitionProblem& problem, const Embeddings& embeddings,
                      std::span<const int32_t> seeds);

}  // namespace cleave
