#pragma once

// Partitioning by a model's outputs, after EmbedPart (arXiv 2604.01000). Vertices to which a GNN
// gives similar embeddings tend to be neighbours, so clustering the embeddings gives a good cut.

#include <span>
#include <vector>

#include "partition/vertices/partitioners.h"

namespace cleave {

// A row-major matrix, with a row of `width` floats for each vertex.
struct Embeddings {
  std::span<const float> operator[](int32_t vertex) const {
    return std::span(values).subspan(vertex * width, width);
  }

  int64_t width = 0;
  std::vector<float> values;
};

// Returns for each vertex the nearest of `clusters` centres. Spherical k-means fits the centres on
// those of the `seeds` vertices that have the highest degree.
std::vector<int32_t> ClusterEmbeddings(const Adjacency& graph, const Embeddings& embeddings,
                                       std::span<const int32_t> seeds, int clusters,
                                       const Effort& effort);

// Makes a part of each cluster, rebalances the parts, and refines the cut.
Owners EmbedPartition(const PartitionProblem& problem, const Embeddings& embeddings,
                      std::span<const int32_t> seeds);

}  // namespace cleave
