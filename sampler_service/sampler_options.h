#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/graph_types.h"
#include "common/model/sampler_needs.h"
#include "common/samplers/samplers.h"
#include "sampler_service/link_batches.h"

namespace cleave {

// How a temporal job samples. Its `fanouts_by_type` must not be empty.
struct TimeOptions {
  bool temporal = false;
  bool latest = false;  // Takes the most recent edges, in place of a sample.
  int64_t window = 0;   // If not 0, older edges than this are not seen.
  std::shared_ptr<const TimedTargets> targets = {};  // Only where a vertex task trains.
};

// All that one attempt's batches depend on, besides the graph. A replica is a set of workers that
// together hold one copy of the graph, a part each; its samplers all have the same options.
struct SamplerOptions {
  int layers() const { return static_cast<int>(fanouts.size()); }
  bool trains_links() const { return links.training != nullptr; }

  SamplerNeeds needs = {};
  std::vector<int> fanouts;  // For each hop from the targets outward, as PyG's num_neighbors.
  int64_t seed = 0;
  int64_t batch_size = 1;  // Over all workers.
  int64_t steps = 0;
  int replica = 0;
  int replicas = 1;
  int64_t first_step = 0;  // Where a resumed job goes on. The steps before it count among `steps`.
  SamplerType sampler = {};
  int64_t micro_batches = 1;  // In each step. Link prediction needs 1.
  PrefetchDepth prefetch = {};
  // Each replica's fraction of a batch's targets. Empty if they are equal.
  std::vector<double> replica_shares = {};
  // By stable id, the vertices that prediction skips because it has stored them. Empty if none.
  std::vector<bool> finished = {};
  // Needed by relational models, by link prediction and with `predicted_type`.
  GraphTypes types = {};
  // For each hop, by edge type. If not empty, they replace the values of `fanouts` and select
  // SelectiveSampling, which needs a `prefetch.group` of 1. Relational models, edge weights and
  // link prediction need them.
  std::vector<std::vector<int32_t>> fanouts_by_type = {};
  int predicted_type = -1;     // The only vertex type that is predicted, or -1 for all.
  bool learns_inputs = false;  // Whether inputs are embeddings, so that they too have a gradient.
  LinkOptions links = {};
  TimeOptions time = {};
};

}  // namespace cleave
