#pragma once

// A complete job on another number of workers. The result is complete too.

#include "cleave/v1/job.pb.h"

namespace cleave {

// The job on no more than `workers`, which is at least its min_workers. It drops whole replicas if
// that leaves enough workers, so that the layout stays; otherwise it becomes one replica.
v1::JobConfig OnAtMost(v1::JobConfig config, int workers);

// The job whose layout has this many parts.
v1::JobConfig InParts(v1::JobConfig config, int parts);

}  // namespace cleave
