#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sampler_service/subgraphs.h"
#include "sampler_service/timed/source_numbers.h"
#include "sampler_service/timed/timed_sampling.h"

namespace cleave {

// SubgraphBuilder's counterpart for seeds that have times. For PyG each seed gets a subgraph of its
// own. In blocks, as in a job, seeds with the same cut-off share their vertices. One thread at a
// time uses a builder.
class TimedSubgraphBuilder {
 public:
  // `graph` is whole, comes from ReadInTimeOrder with no split, and holds places. `weights` is in
  // the store's order, and is needed only if `options` asks for them. All must outlive the builder.
  TimedSubgraphBuilder(const GraphPart& graph, std::span<const float> weights,
                       const GraphTypes& types, const SubgraphOptions& options);

  // Valid until the next call. Seeds may repeat. Throws std::invalid_argument if one is unknown, or
  // if the subgraph is too large.
  const Subgraph& Build(std::span<const TimedVertex> seeds, int64_t step);

 private:
  void Add(int type, int32_t vertex, int32_t seed);
  TimedVertex KeyOf(int32_t vertex, int32_t seed) const;
  // Calls `visit` with the number, stable id and seed of each of the hop's destinations.
  void ForEachDestination(const auto& visit) const;
  void SampleHop(int hop, int64_t step);
  void NumberVertices();
  void ListEdges();
  void CountVertices();

  const GraphPart& graph_;
  const std::span<const float> weights_;
  const GraphTypes& types_;
  const SubgraphOptions& options_;
  const SamplerOptions sampler_options_;

  std::span<const TimedVertex> seeds_;
  TimedEdges sampled_;  // Of the hop at hand.
  SourceNumbers numbers_;
  // By vertex type: how many there were before the latest hop, and after it.
  std::vector<size_t> older_;
  std::vector<size_t> counted_;
  Subgraph subgraph_;
};

}  // namespace cleave
