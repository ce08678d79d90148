#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <vector>

#include "common/graph/graph_types.h"
#include "common/model/link_ranking.h"
#include "worker/collectives/collectives.h"
#include "worker/tasks/vertex_embeddings.h"

namespace cleave {

// The edges of one type that exist already, as pairs of vertices.
class KnownLinks {
 public:
  void Add(int32_t source, int32_t destination) { pairs_.push_back(Pair(source, destination)); }
  // Call it between the last Add and the first Has.
  void Sort();
  bool Has(int32_t source, int32_t destination) const;

 private:
  static int64_t Pair(int32_t source, int32_t destination) {
    return int64_t{source} << 32 | destination;
  }

  std::vector<int64_t> pairs_;
};

// Scores links from finished embeddings, and finds sources' best destinations by exhaustive search.
// Vertices are numbered through all types.
//
// Each vertex's embedding is on one worker. That worker multiplies a tile of its candidates by a
// tile of sources on its device, and keeps a running top K for each source on its host. The
// workers' lists are then merged, so the matrix of all scores never exists.
class Recommender {
 public:
  // Takes each source with its `top` destinations, the best first, padded with ScoredVertex::kNone.
  using Take = std::function<void(int32_t source, std::span<const ScoredVertex>)>;
  struct Search {
    int edge_type = 0;
    int64_t top = 0;
    // Left out, beside the source itself. It needs only the edges into this worker's vertices.
    const KnownLinks* known = nullptr;
  };

  // The references must outlive it. `embeddings` are sorted, and have no removed vertex.
  // `relations` has DistMult's vector for each edge type, or is empty.
  Recommender(Device& device, Collectives& collectives, GraphTypes types,
              VertexEmbeddings embeddings, std::vector<float> relations);

  const VertexEmbeddings& embeddings() const { return embeddings_; }
  const GraphTypes& types() const { return types_; }

  // Throws std::invalid_argument unless this worker has both ends.
  float Score(int edge_type, int32_t source, int32_t destination) const;
  // Every worker makes the same call, and gets the same answers, in the order of `sources`.
  void Recommend(const Search& search, std::span<const int32_t> sources,
                 const std::stop_token& stop, const Take& take);

 private:
  std::span<const float> RelationOf(int edge_type) const;
  // A row for each source, from whichever worker has its embedding.
  std::vector<float> GatherQueries(int edge_type, std::span<const int32_t> sources);
  // `top` for each source in turn, among this worker's vertices.
  std::vector<ScoredVertex> SearchOwn(const Search& search, std::span<const int32_t> sources,
                                      std::span<const float> queries, const std::stop_token& stop);
  // The scores of candidates by queries, on the host and valid until the next call.
  const float* Multiply(std::span<const float> candidates, Matrix queries);

  Device& device_;
  Collectives& collectives_;
  const GraphTypes types_;
  const VertexEmbeddings embeddings_;
  const std::vector<float> relations_;
  Array<float> queries_, candidates_, scores_;
  std::vector<float> host_scores_;
};

}  // namespace cleave
