#include "common/job/planning/step_work.h"

#include <algorithm>
#include <cmath>

namespace cleave {

double CutOverRandom(const JobPlan& job) {
  constexpr double kTypicalPartitioner = 0.25;
  return job.parallel.random_partition ? 1 : kTypicalPartitioner;
}

StepWork ExpectedWork(const JobShape& job, double targets, double cut) {
  constexpr double kOperationsPerMultiplyAdd = 2;
  // How many different vertices so many uniform samples hit.
  const auto distinct = [&](double samples) {
    return -job.vertices * std::expm1(-samples / job.vertices);
  };
  const double degree = job.edges / job.vertices;
  StepWork work;
  double destinations = targets;
  for (const JobShape::Layer& layer : job.layers) {
    const double sampled =
        destinations * (layer.fanout < 0 ? degree : std::min(degree, layer.fanout));
    // A layer takes a pass forward, one for its weights' gradients, and one for its input's.
    // Features have no gradient to compute or to send back.
    const bool is_input = &layer == &job.layers.back();
    const double passes = is_input ? 2 : 3;
    const double row_bytes = (is_input ? 1 : 2) * layer.in_width * sizeof(float);
    work.operations += kOperationsPerMultiplyAdd * passes *
                       (destinations * layer.footprint.weights + sampled * layer.in_width);
    work.summed_bytes += sampled * row_bytes;
    work.edges += sampled;
    work.exchanged_bytes += distinct(sampled * cut) * row_bytes;
    destinations += distinct(sampled) * (1 - destinations / job.vertices);
  }
  return work;
}

}  // namespace cleave
