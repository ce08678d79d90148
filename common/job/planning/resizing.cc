#include "common/job/planning/resizing.h"

#include "common/job/job_config.h"

namespace cleave {

v1::JobConfig OnAtMost(v1::JobConfig config, int workers) {
  const int parts = PartCount(config);
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  if (workers >= parallel.workers()) return config;
  if (parallel.mode() == "auto") {
    parallel.set_workers(workers);
    return config;
  }
  const int replicas = workers / parts;
  const bool keeps_layout = replicas * parts >= parallel.min_workers();
  parallel.clear_mode();
  parallel.set_workers(keeps_layout ? replicas * parts : workers);
  parallel.set_replicas(keeps_layout ? replicas : 1);
  return config;
}

v1::JobConfig InParts(v1::JobConfig config, int parts) {
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  parallel.set_workers(parts);
  parallel.set_min_workers(1);
  parallel.set_mode("split");
  parallel.clear_replicas();
  return config;
}

}  // namespace cleave
