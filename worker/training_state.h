#pragma once

// What a training job has done so far, and what it needs to resume. These are plain host values.
// Checkpoints store StageSeconds, StepRecord and ValidationRecord byte for byte, so their fields
// cannot change without a new checkpoint format.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/model/named_tensor.h"

namespace cleave {

// The report's `counters`.
struct Counters {
  Counters& operator+=(const Counters& more) {
    sampled_edges += more.sampled_edges;
    feature_rows_loaded += more.feature_rows_loaded;
    bytes_exchanged += more.bytes_exchanged;
    return *this;
  }

  int64_t sampled_edges = 0;
  int64_t feature_rows_loaded = 0;
  int64_t bytes_exchanged = 0;
};

// Where the thread that drives a device spends its steps. That thread only queues a GPU's work, and
// waits for all of it at the end of the step, so on a GPU most of the time shows in `update`.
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
  double exchange = 0;  // In collectives. The other stages do not count that time.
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

struct History {
  std::vector<StepRecord> steps;
  std::vector<ValidationRecord> validations;
  Counters counters;    // Over all workers and training steps.
  StageSeconds stages;  // Of this worker, over all training steps.
  // How many steps came before the earliest best validation. A job that has finished without any
  // validation has its last step here.
  int64_t best_step = 0;
};

// Flat tensors by name. Each has a float for every place in the model's ParameterLayout.
using StateTensors = std::map<std::string, std::vector<float>, std::less<>>;

// All that a job needs to resume, on any number of workers, as if it had never stopped. Learned
// embeddings are saved apart, by the workers that own them.
struct Checkpoint : History {
  static constexpr char kWeights[] = "weights";
  // Those of the best validation. Absent before the first.
  static constexpr char kBestWeights[] = "best_weights";
  // The tensor of one of the optimiser's StateNames, such as "optimizer.exp_avg".
  static std::string OptimizerTensor(std::string_view state) {
    return "optimizer." + std::string(state);
  }

  StateTensors tensors = {};
  // The best weights, or else the latest, as a model's file has them, so that an unfinished job can
  // be downloaded. Resuming does not need it, and it is empty if the model is very large.
  std::vector<NamedTensor> best_model = {};
};

}  // namespace cleave
