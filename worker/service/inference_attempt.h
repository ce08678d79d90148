#pragma once

#include "cleave/v1/worker.grpc.pb.h"
#include "worker/collectives/rendezvous.h"
#include "worker/service/attempt_watch.h"
#include "worker/service/ready_model.h"
#include "worker/service/worker_metrics.h"

namespace cleave {

// What one rank of an attempt is tied to.
struct AttemptLinks {
  grpc::ServerWriter<v1::TrainResponse>& writer;
  AttemptWatch& watch;
  Rendezvous& rendezvous;
  WorkerMetrics& metrics;
};

// Runs one rank of an inference job, and stores its vertices a part at a time. `loading` is the
// time that the rank's features took.
void RunInference(const v1::TrainRequest& request, ReadyModel& model, Collectives& collectives,
                  const AttemptLinks& links, double loading);

}  // namespace cleave
