#pragma once

// What a training step is expected to take.

#include <algorithm>
#include <cmath>

#include "common/job/job_shape.h"

namespace cleave {

struct StepWork {
  double operations = 0;
  double summed_bytes = 0;  // Of neighbours' rows.
  double edges = 0;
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

// How many of the edges that a random layout cuts the job's partitioner is taken to cut.
inline double CutOverRandom(const v1::JobConfig& config) {
  return config.parallel().partitioner() == "hash" ? 1 : 0.25;
}

// A replica's step, as if neighbours were spread evenly over the graph and `cut` of them were
// remote.
inline StepWork ExpectedWork(const JobShape& job, double targets, double cut) {
  const auto distinct = [&](double draws) {
    return -job.vertices * std::expm1(-draws / job.vertices);
  };
  const double degree = job.edges / job.vertices;
  StepWork work;
  double destinations = targets;
  for (const JobShape::Layer& layer : job.layers) {
    const double drawn =
        destinations * (layer.fanout < 0 ? degree : std::min(degree, layer.fanout));
    // Features have no gradient to compute or to return.
    const bool is_input = &layer == &job.layers.back();
    const double row_bytes = (is_input ? 1 : 2) * layer.in_width * sizeof(float);
    work.operations += (is_input ? 4 : 6) * (destinations * layer.weights + drawn * layer.in_width);
    work.summed_bytes += drawn * row_bytes;
    work.edges += drawn;
    work.exchanged_bytes += distinct(drawn * cut) * row_bytes;
    destinations += distinct(drawn) * (1 - destinations / job.vertices);
  }
  return work;
}

}  // namespace cleave
