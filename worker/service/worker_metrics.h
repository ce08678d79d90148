#pragma once

#include "common/rpc/metrics.h"

namespace cleave {

// A worker's Prometheus metrics. They live as long as the registry, and are thread-safe.
struct WorkerMetrics {
  explicit WorkerMetrics(prometheus::Registry& registry)
      : steps(AddCounter(registry, "cleave_worker_steps_total", "Training steps done.")),
        step_seconds(AddCounter(registry, "cleave_worker_step_seconds_total",
                                "Wall time of those steps, with their waits.")),
        stages(AddCounters(registry, "cleave_worker_stage_seconds_total", "Wall time, by stage.")),
        loading(stages.Add({{"stage", "loading"}})),
        sampling(stages.Add({{"stage", "sampling"}})),
        exchange(stages.Add({{"stage", "exchange"}})),
        compute(stages.Add({{"stage", "compute"}})),
        evaluation(stages.Add({{"stage", "evaluation"}})),
        targets(AddCounter(registry, "cleave_worker_targets_total", "Targets trained on here.")),
        inferred(AddCounter(registry, "cleave_worker_inferred_vertices_total",
                            "Vertices that inference jobs computed here.")),
        feature_rows(AddCounter(registry, "cleave_worker_feature_rows_total",
                                "Feature rows read for input layers.")),
        exchanged_bytes(AddCounter(registry, "cleave_worker_exchanged_bytes_total",
                                   "Rows and their gradients sent to other workers.")),
        checkpoints(
            AddCounter(registry, "cleave_worker_checkpoints_total", "Checkpoints written.")),
        checkpointing(
            AddGauge(registry, "cleave_worker_checkpointing", "1 while one is being written.")),
        busy(AddGauge(registry, "cleave_worker_busy", "1 while it has a job.")),
        loss(AddGauge(registry, "cleave_worker_loss", "The latest step's loss.")) {}

  prometheus::Counter& steps;
  prometheus::Counter& step_seconds;
  prometheus::Family<prometheus::Counter>& stages;
  prometheus::Counter& loading;
  prometheus::Counter& sampling;
  prometheus::Counter& exchange;
  prometheus::Counter& compute;
  prometheus::Counter& evaluation;
  prometheus::Counter& targets;
  prometheus::Counter& inferred;
  prometheus::Counter& feature_rows;
  prometheus::Counter& exchanged_bytes;
  prometheus::Counter& checkpoints;
  prometheus::Gauge& checkpointing;
  prometheus::Gauge& busy;
  prometheus::Gauge& loss;
};

}  // namespace cleave
