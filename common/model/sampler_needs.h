#pragma once

#include <compare>

namespace cleave {

// What a model's layers need in each Fragment besides its edges. This is all that a sampler knows
// of the model. The defaults are GraphSAGE's.
struct SamplerNeeds {
  auto operator<=>(const SamplerNeeds&) const = default;

  // Whether the backward pass of a layer, counted from the input, reads its edges by source.
  bool NeedsEdgesBySource(int layer) const { return layer > 0 || input_edges_by_source; }

  // Each edge has GCN's weight, 1 / sqrt(its source's degree * its destination's degree).
  bool degree_normalized = false;
  // Stored self-loops give way to one for each destination, which is never sampled away.
  bool replaces_self_loops = false;
  // Messages are summed, so a sample's edges are scaled up to stand for those that were left out.
  bool rescales_sample = false;
  // Messages are multiplied by the dataset's edge weights.
  bool edge_weights = false;
  // Edges are grouped by type, for layers that have weights for each type.
  bool relational = false;
  // Features have no gradient, so the input layer needs its edges by source only if it applies
  // weights before aggregating, as attention does.
  bool input_edges_by_source = false;
  // Each edge comes with its id, by which its columns can be looked up.
  bool edge_ids = false;
  // Each edge comes with its age. Only in a temporal job.
  bool edge_ages = false;
  // Dropout is applied to the input rows, so they all come with their vertices' ids.
  bool input_ids = false;
};

}  // namespace cleave
