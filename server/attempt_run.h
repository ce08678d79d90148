#pragma once

#include "server/cluster.h"

namespace cleave {

// Cluster::Run, on real daemons.
absl::StatusOr<Ending> RunOverGrpc(const AttemptPlan& plan, AttemptMonitor& monitor,
                                   const ProgressSink& sink);

}  // namespace cleave
