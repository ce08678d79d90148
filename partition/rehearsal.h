#pragma once

// Draws a job's batches without building them, to learn where its work falls.

#include <cstdint>
#include <span>
#include <vector>

#include "common/samplers/samplers.h"
#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

struct SamplingSettings {
  SamplerType sampler = {};
  std::vector<int> fanouts;  // From the targets outward.
  int64_t batch_size = 1;
};

// The batches are those of a split-mode GraphSAGE job with the same seed.
struct Rehearsal {
  const Adjacency& in_edges;  // Its weights, if the sampler reads any, hold the bits of floats.
  std::span<const int32_t> targets;
  const SamplingSettings& settings;
  const Effort& effort;
};

// By vertex.
struct Presample {
  std::vector<int32_t> work;   // How often it was a destination, plus the edges drawn for it.
  std::vector<int32_t> worth;  // In proportion to how often each of its in-edges was drawn.
};

// After GSplit (MLSys 2025). Takes ten epochs, or as many steps as draw twice the
// graph's edges.
Presample RunPresample(const Rehearsal& rehearsal);

struct Traffic {
  double crossing = 0;        // The share of drawn edges whose ends have different owners.
  double load_imbalance = 1;  // The busiest part's drawn edges over the mean, averaged over steps.
  std::vector<double> rows;   // Fetched from other parts in a step, from the targets outward.
};

Traffic MeasureTraffic(const Rehearsal& rehearsal, const Owners& owners, int parts, int64_t seed,
                       int64_t steps);

}  // namespace cleave
