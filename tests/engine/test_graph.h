#pragma once

// A whole graph in plain vectors, and what a sampler or a worker would be given of it.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "common/graph/vertex_table.h"

namespace cleave {

struct TestGraph {
  TestGraph(int64_t vertices, Split split)
      : in_edges(vertices), labels(vertices), splits(vertices, split) {}

  int64_t size() const { return std::ssize(in_edges); }
  int64_t DegreeWithoutLoops(int64_t vertex) const {
    return std::ssize(in_edges[vertex]) - std::ranges::count(in_edges[vertex], vertex);
  }

  // Gives the vertices to the parts at random, in a random order within each.
  VertexTable LaidOut(int parts, uint32_t seed) const {
    std::mt19937 random(seed);
    std::vector<int64_t> order(size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    VertexTable table{std::vector<int32_t>(size()), std::vector<int32_t>(size()), labels, splits,
                      std::vector<int32_t>(size())};
    std::vector<int32_t> used(parts);
    for (const int64_t vertex : order) {
      table.owners[vertex] = static_cast<int32_t>(random() % parts);
      table.rows[vertex] = used[table.owners[vertex]]++;
      table.degrees[vertex] = static_cast<int32_t>(DegreeWithoutLoops(vertex));
    }
    return table;
  }

  // In chunks so small that many a vertex's edges span them.
  void ReadTopology(const VertexTable& table, int part, const TakeTopology& take) const {
    constexpr size_t kChunkEdges = 23;
    std::vector<int64_t> counts;
    std::vector<int64_t> sources;
    std::vector<float> weights;
    const auto flush = [&] {
      TopologyChunk chunk{counts, sources};
      chunk.columns.Set<edge_column::Weight>(weights);
      take(chunk);
      counts.clear();
      sources.clear();
      weights.clear();
    };
    for (int64_t vertex = 0; vertex < size(); ++vertex) {
      if (table.owners[vertex] != part) continue;
      counts.push_back(std::ssize(in_edges[vertex]));
      for (const int64_t source : in_edges[vertex]) {
        sources.push_back(source);
        weights.push_back(weight_by_source[source]);
        if (sources.size() == kChunkEdges) flush();
      }
    }
    flush();
  }

  std::vector<std::vector<int64_t>> in_edges;
  std::vector<float> weight_by_source = std::vector<float>(size(), 1);
  std::vector<int32_t> labels;
  std::vector<Split> splits;
};

// The stable id of each of a part's rows.
inline std::vector<int64_t> VerticesOf(const VertexTable& table, int part) {
  std::vector<int64_t> ids(table.size());
  std::iota(ids.begin(), ids.end(), 0);
  return table.ByRow(ids, part);
}

inline constexpr int kTestClasses = 3;

// Has self-loops, repeated edges, vertices without in-edges, and a hub at vertex 0.
inline TestGraph RandomGraph(int64_t vertices, int most_edges, uint32_t seed) {
  std::mt19937 random(seed);
  TestGraph graph(vertices, Split::kTrain);
  for (int64_t vertex = 0; vertex < vertices; ++vertex) {
    std::vector<int64_t>& sources = graph.in_edges[vertex];
    sources.resize(vertex == 0 ? vertices : random() % (most_edges + 1));
    for (int64_t& source : sources) source = random() % vertices;
    if (vertex % 7 == 1) sources.push_back(vertex);
    std::ranges::sort(sources);
    graph.labels[vertex] = static_cast<int32_t>(random() % kTestClasses);
    graph.weight_by_source[vertex] = static_cast<float>(vertex % 4) / 2;
    if (vertex % 5 == 3) graph.splits[vertex] = Split::kValidation;
    if (vertex % 5 == 4) graph.splits[vertex] = Split::kTest;
  }
  return graph;
}

inline std::vector<float> RandomValues(int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

}  // namespace cleave
