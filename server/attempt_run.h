#pragma once

#include "server/cluster.h"

namespace cleave {

// Cluster::Run, on real daemons. In turn, it has the store hold the attempt, a sampler compute the
// layout unless that is stored, the samplers load their parts, the workers train or infer, and the
// store commit the results. `sink` is called from several threads.
absl::StatusOr<Ending> RunOverGrpc(const AttemptPlan& plan, AttemptMonitor& monitor,
                                   const ProgressSink& sink);

}  // namespace cleave
