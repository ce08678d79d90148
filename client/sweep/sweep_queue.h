#pragma once

#include "client/cli/services.h"
#include "client/sweep/sweep.h"
#include "client/sweep/sweep_jobs.h"

namespace cleave {

// Runs all of the jobs through the coordinator's queue, and records each outcome in `sweep`, which
// comes from their Prepare. A job's failure is no error. After an error, such as Ctrl-C, `sweep`
// has the runs that ended, and the rest have been cancelled. Private daemons keep none of the jobs.
absl::Status RunThroughQueue(const SweepJobs& jobs, const Services& services, const Stop& stop,
                             Sweep& sweep);

}  // namespace cleave
