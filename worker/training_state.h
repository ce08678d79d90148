#pragma once

#include <cstdint>
#include <vector>

namespace cleave {

struct Counters {
  int64_t sampled_edges = 0;
  int64_t feature_rows_loaded = 0;
  int64_t bytes_exchanged = 0;
};

struct StepRecord {
  double loss;
  double seconds;  // Since the previous step ended, without evaluation.
};

struct ValidationRecord {
  int64_t step;  // How many steps came before it.
  double accuracy;
};

// What a job has done so far.
struct History {
  std::vector<StepRecord> steps;
  std::vector<ValidationRecord> validations;
  Counters counters;  // Over all workers and training steps.
  // How many steps came before the earliest best validation, or the end where there was none.
  int64_t best_step = 0;
};

// All that a job needs to go on, on any number of workers, as if it had never stopped.
struct Checkpoint : History {
  std::vector<float> weights;
  std::vector<float> means;
  std::vector<float> squares;
  std::vector<float> best_weights;  // Empty before the first validation.
};

}  // namespace cleave
