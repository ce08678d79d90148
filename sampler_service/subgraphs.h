#pragma once

// Sampling for clients that train their own models, as PyG's NeighborLoader and DGL's blocks do.

#include <cstdint>
#include <span>
#include <vector>

#include "common/graph/graph_types.h"
#include "common/samplers/samplers.h"
#include "sampler_service/graph_part.h"

namespace cleave {

struct SubgraphOptions {
  std::vector<std::vector<int32_t>> fanouts;  // For each hop from the seeds outward, by edge type.
  SamplerType sampler = {};
  // Whether each hop samples for every vertex so far, as in DGL, or for the newest, as in PyG.
  bool blocks = false;
  bool with_weights = false;
  bool with_places = false;
  int64_t seed = 0;
  // Only for seeds with times, as in TimeOptions.
  bool latest = false;
  int64_t window = 0;
};

// Some seeds' neighbourhoods, as other libraries take them: each type's vertices are numbered
// apart, in the order of their arrival.
struct Subgraph {
  struct Edges {
    std::vector<int32_t> sources;
    std::vector<int32_t> destinations;
    // These two are empty unless they were asked for. An edge's place is its index among all of its
    // destination's stored in-edges, from which a client finds its id and its features.
    std::vector<float> weights;
    std::vector<int32_t> places;
  };

  std::vector<std::vector<int32_t>> vertices;  // By type, their stable ids within it.
  std::vector<Edges> edges;                    // By type.
  std::vector<int64_t> vertex_counts;          // For the seeds and then each hop, by type.
  std::vector<int64_t> edge_counts;            // For each hop, by type.
  // Only with times. By type, the number of the seed as of whose time each vertex was sampled.
  std::vector<std::vector<int32_t>> seeds;
};

// Samples the edges that a job with the same seed would in the same step. One thread at a time uses
// a builder, which takes four bytes for each of the graph's vertices.
class SubgraphBuilder {
 public:
  // `graph` is in stable-id order and in the host's memory. It has every stored edge that carries
  // messages, so places need no edge_column::Place. Both arguments must outlive the builder.
  SubgraphBuilder(const GraphPart& graph, const GraphTypes& types);

  // Valid until the next call. Throws std::invalid_argument for an unknown or repeated seed.
  const Subgraph& Build(const SubgraphOptions& options, std::span<const int32_t> seeds,
                        int64_t step);

 private:
  // A sampled edge whose source has not been read yet.
  struct Pick {
    const int32_t* source;
    int32_t edge_type;
    int32_t destination;
  };

  void Clear();
  int32_t Number(int type, int32_t vertex);
  template <typename Sampler>
  void SampleHop(const SubgraphOptions& options, int hop, int64_t step);
  void AddPicks();
  void CountVertices();

  const GraphPart& graph_;
  const GraphTypes& types_;
  std::vector<int32_t> numbers_;  // By vertex; -1 outside the subgraph.
  // By vertex type: how many there were before the latest hop, and after it.
  std::vector<size_t> older_;
  std::vector<size_t> counted_;
  std::vector<Pick> picks_;
  Subgraph subgraph_;
};

}  // namespace cleave
