#pragma once

// Settles parallel.mode: auto. In data mode every worker holds the whole graph and takes a share of
// each batch, so shared neighbours are computed more than once. In split mode every worker holds a
// part, and the workers exchange rows.

#include <cstdint>
#include <string>

#include "common/job/job_plan.h"
#include "common/job/planning/step_work.h"

namespace cleave {

// What a job's workers are, as far as parallel.mode: auto cares.
struct Hardware {
  int64_t memory_bytes;  // What the smallest has for itself and its sampler.
  bool on_gpus;
  ExchangeRates exchange = {};
};

struct ModeChoice {
  std::string mode;    // "split" or "data".
  std::string reason;  // For people.
};

// Picks the mode that is expected to cost less, unless the whole graph does not fit a worker.
ModeChoice ChooseMode(const JobPlan& job, Hardware hardware);

}  // namespace cleave
