#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "partition/methods.h"

namespace cleave {

struct EdgeList {
  // Every fifth vertex trains, and the one after it validates.
  LayoutInput Input(const Effort& effort = {}) const {
    std::vector<std::vector<int32_t>> sources(vertices);
    for (const auto& [from, to] : edges) sources[to].push_back(from);
    Adjacency in_edges(vertices, std::ssize(edges), /*weighted=*/false, effort);
    std::vector<Split> splits;
    for (const std::vector<int32_t>& list : sources) {
      in_edges.AddVertex(std::ssize(list));
      in_edges.AddEntries({list, {}});
      const size_t turn = splits.size() % 5;
      splits.push_back(turn == 0 ? Split::kTrain : turn == 1 ? Split::kValidation : Split::kTest);
    }
    LayoutInput input(std::move(in_edges), std::move(splits), effort);
    input.sampling = {.fanouts = {4, 3}, .batch_size = 16};
    input.embeddings = embeddings;
    if (embeddings.width == 0) input.embeddings = {1, std::vector<float>(vertices)};
    return input;
  }

  int32_t vertices = 0;
  std::vector<std::pair<int32_t, int32_t>> edges = {};
  Embeddings embeddings = {};
};

inline EdgeList RandomGraph(int32_t vertices, int64_t edges, std::mt19937& random) {
  EdgeList graph{vertices};
  for (; edges > 0; --edges) graph.edges.emplace_back(random() % vertices, random() % vertices);
  return graph;
}

inline EdgeList Star(int32_t vertices) {
  EdgeList graph{vertices};
  for (int32_t leaf = 1; leaf < vertices; ++leaf) graph.edges.emplace_back(leaf, 0);
  return graph;
}

inline EdgeList Shuffled(EdgeList graph, std::mt19937& random) {
  std::vector<int32_t> names(graph.vertices);
  std::iota(names.begin(), names.end(), 0);
  std::ranges::shuffle(names, random);
  for (auto& [from, to] : graph.edges) std::tie(from, to) = std::pair(names[from], names[to]);
  return graph;
}

inline EdgeList Path(int32_t vertices) {
  EdgeList graph{vertices};
  for (int32_t vertex = 1; vertex < vertices; ++vertex)
    graph.edges.emplace_back(vertex - 1, vertex);
  return graph;
}

// Vertex v is in community v % communities, as its noisy embedding hints. A twentieth of the edges
// lead anywhere.
inline EdgeList Communities(int32_t communities, int32_t size, int degree, std::mt19937& random) {
  EdgeList graph{.vertices = communities * size,
                 .embeddings = {.width = communities, .values = {}}};
  std::normal_distribution<float> noise(0, 0.2);
  for (int32_t vertex = 0; vertex < graph.vertices; ++vertex) {
    for (int edge = 0; edge < degree; ++edge) {
      const int32_t community = random() % 20 == 0 ? random() % communities : vertex % communities;
      graph.edges.emplace_back(random() % size * communities + community, vertex);
    }
    for (int32_t column = 0; column < communities; ++column) {
      graph.embeddings.values.push_back(noise(random) + (column == vertex % communities ? 1 : 0));
    }
  }
  return graph;
}

}  // namespace cleave
