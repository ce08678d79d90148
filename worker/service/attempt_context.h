#pragma once

// An attempt is one run of a job on one set of daemons. A job has several if it is suspended, or
// loses a worker. WorkerService::RunAttempt sets one up, and hands it to RunTraining or
// RunInference.

#include <string>

#include "cleave/v1/worker.grpc.pb.h"
#include "common/graph/batch.h"
#include "common/graph/stopwatch.h"
#include "common/job/job_plan.h"
#include "common/job/model_files/model_file.h"
#include "worker/collectives/collectives.h"
#include "worker/models/model.h"
#include "worker/service/attempt_watch.h"
#include "worker/service/loaded_edges.h"
#include "worker/service/loaded_part.h"
#include "worker/service/worker_metrics.h"

namespace cleave {

// The coordinator's Train call, as one rank receives it. It owns nothing, and is valid until that
// call returns.
struct AttemptCall {
  const v1::Assignment& assignment;
  const JobPlan& job;
  const ModelFile& model;  // To run or to start from. It may be empty.
  grpc::ServerWriter<v1::TrainResponse>& writer;
  AttemptWatch& watch;
  WorkerMetrics& metrics;
  Stopwatch since_start = {};
};

// That call, with what the rank has loaded and connected to for it.
struct AttemptContext : AttemptCall {
  ModelResources resources() const { return {edges.table_or_null(), modules}; }

  BatchSource& batches;
  LoadedPart& part;
  const LoadedEdges& edges;
  double loading_seconds;  // What those three took.
  Device& device;
  Rendezvous& rendezvous;
  Collectives& collectives;
  Modules* modules;  // Null unless the model names any.
};

}  // namespace cleave
