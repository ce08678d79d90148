#pragma once

// A rough model of the time that a training step takes, for choosing between modes, shares and
// defaults. Unlike the memory estimates it gives what is expected, and not an upper bound.

#include "common/job/job_plan.h"
#include "common/job/planning/job_shape.h"

namespace cleave {

struct StepWork {
  double operations = 0;    // Floating-point, forward and backward.
  double summed_bytes = 0;  // Of the neighbours' rows that aggregation reads.
  double edges = 0;         // Sampled.
  double exchanged_bytes = 0;
};

// Round figures for a few cores with Gloo, and for a data-centre GPU with NCCL.
struct NominalRates {
  double operations_per_second;
  double exchanged_bytes_per_second;
  double seconds_per_exchange;
};
inline constexpr NominalRates kCpuWithGloo = {1e11, 1e9, 5e-4};
inline constexpr NominalRates kGpuWithNccl = {2e13, 5e10, 3e-5};

// The edges that the job's partitioner is taken to cut, over those that a random one cuts.
double CutOverRandom(const JobPlan& job);

// A replica's step, as if neighbours were spread evenly over the graph and the share `cut` of them
// were on other workers.
StepWork ExpectedWork(const JobShape& job, double targets, double cut);

}  // namespace cleave
