#pragma once

// Pre-sampling: running a job's neighbour sampling ahead of training, without building batches. It
// finds which vertices and edges training will use most, so that a partitioner can balance the real
// work, and it estimates the traffic that a partition will cause.

#include <cstdint>
#include <span>
#include <vector>

#include "common/samplers/samplers.h"
#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// How the job samples, as PyG's NeighborLoader would be told.
struct SamplingSettings {
  SamplerType sampler = {};
  std::vector<int> fanouts;  // From the targets outward.
  int64_t batch_size = 1;
};

// What to sample from. It owns nothing, so what it refers to must outlive it. The batches are those
// that a split-mode GraphSAGE job with the same seed would train on.
struct PresamplingInput {
  // If the sampler reads edge weights, each integer weight here holds the bits of a float.
  const Adjacency& in_edges;
  // The vertices that batches start from. Not empty.
  std::span<const int32_t> targets;
  const SamplingSettings& settings;
  const Effort& effort;
};

// Weights for a partitioner. Both arrays have an entry for each vertex.
struct PresampledWeights {
  // How often the vertex was a destination, plus the number of edges sampled into it.
  std::vector<int32_t> vertex_weights;
  // In proportion to how often an in-edge of the vertex was sampled, on average.
  std::vector<int32_t> edge_weights;
};

// Follows GSplit (MLSys 2025). It samples for ten epochs, or until it has sampled twice as many
// edges as the graph has.
PresampledWeights Presample(const PresamplingInput& input);

// What workers would exchange in a training step.
struct Traffic {
  // The share of sampled edges whose ends have different owners.
  double crossing = 0;
  // The busiest part's sampled edges over the mean, averaged over the steps.
  double load_imbalance = 1;
  // The rows fetched from other parts in a step, for each hop from the targets outward.
  std::vector<double> rows;
};

// Averages over the first `steps` batches of a job with this seed.
Traffic MeasureTraffic(const PresamplingInput& input, const Owners& owners, int parts, int64_t seed,
                       int64_t steps);

}  // namespace cleave
