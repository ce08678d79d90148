#pragma once

#include <cstdint>
#include <string>

#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

// What a job's workers are, as far as parallel.mode: auto cares.
struct Hardware {
  int64_t memory_bytes;  // That the least of them has for itself and its sampler.
  bool on_gpus;
};

struct ModeChoice {
  std::string mode;  // "split" or "data".
  std::string reason;
};

// Data mode repeats work, and split mode exchanges rows. This picks the one that is expected to
// cost less, unless the whole graph does not fit a worker. It takes a complete job without
// `replicas`.
ModeChoice ChooseMode(v1::JobConfig config, const v1::Dataset& dataset, Hardware hardware);

}  // namespace cleave
