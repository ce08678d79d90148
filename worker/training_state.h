#pragma once

#include <cstdint>
#include <vector>

#include "common/model/named_tensor.h"

namespace cleave {

struct Counters {
  int64_t sampled_edges = 0;
  int64_t feature_rows_loaded = 0;
  int64_t bytes_exchanged = 0;
};

// Where the thread that drives a device spends its steps. A GPU is only given work by that thread,
// so the time that it takes shows in `update`.
struct StageSeconds {
  StageSeconds& operator+=(const StageSeconds& more) {
    sampling += more.sampling;
    loading += more.loading;
    forward += more.forward;
    backward += more.backward;
    exchange += more.exchange;
    update += more.update;
    return *this;
  }

  double sampling = 0;  // Waiting for batches.
  double loading = 0;   // Gathering features that are not read in place.
  double forward = 0;
  double backward = 0;
  double exchange = 0;  // In collectives, and not counted in the two above.
  double update = 0;
};

struct StepRecord {
  double loss;
  double seconds;  // Since the previous step ended, without evaluation.
};

struct ValidationRecord {
  int64_t step;  // How many steps came before it.
  double score;  // In the job's metric.
};

// What a job has done so far.
struct History {
  std::vector<StepRecord> steps;
  std::vector<ValidationRecord> validations;
  Counters counters;    // Over all workers and training steps.
  StageSeconds stages;  // Of this worker, over all training steps.
  // How many steps came before the earliest best validation, or the end where there was none.
  int64_t best_step = 0;
};

// All that a job needs to go on, on any number of workers, as if it had never stopped.
struct Checkpoint : History {
  std::vector<float> weights;
  std::vector<float> means;
  std::vector<float> squares;
  std::vector<float> best_weights;  // Empty before the first validation.
  // The best weights, or else the latest, as a model's file has them. Not needed to go on.
  std::vector<NamedTensor> best_model = {};
};

}  // namespace cleave
