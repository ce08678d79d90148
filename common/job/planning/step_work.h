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

// How fast workers exchange rows. The defaults are round figures for TCP on a local network. They
// stand wherever nothing has been measured, for GPUs too, since NCCL may have only TCP.
struct ExchangeRates {
  // The time in which each worker sends `bytes`, over so many collectives.
  double Seconds(double bytes, double collectives) const {
    return bytes / bytes_per_second + collectives * latency_seconds;
  }

  double bytes_per_second = 1e9;
  double latency_seconds = 5e-4;
};

// The edges that the job's partitioner is taken to cut, over those that a random one cuts.
double CutOverRandom(const JobPlan& job);

// A replica's step, as if neighbours were spread evenly over the graph and the share `cut` of them
// were on other workers.
StepWork ExpectedWork(const JobShape& job, double targets, double cut);

}  // namespace cleave
