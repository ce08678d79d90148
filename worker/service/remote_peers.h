#pragma once

// What a worker needs of other daemons, over gRPC. All throw Aborted once `stop` is requested.

#include <memory>
#include <stop_token>
#include <string>

#include "cleave/v1/assignment.pb.h"
#include "cleave/v1/worker.pb.h"
#include "common/graph/batch.h"
#include "common/job/job_plan.h"
#include "common/job/model_files/model_file.h"
#include "worker/collectives/rendezvous.h"

namespace cleave {

// How a sampler comes to have the graph.
enum class Hosting {
  kAttempt,  // The coordinator has had it load the graph for a job.
  kStandby,  // For online predictions, it loads the graph at the first request for a halo.
};

// Streams the assigned sampler's batches into the memory of `processor`, and starts prefetching the
// training batches at once.
std::shared_ptr<BatchSource> ConnectToSampler(const v1::Assignment& assignment, const JobPlan& job,
                                              const Processor& processor, std::stop_token stop,
                                              Hosting hosting);

// The attempt's keys, which the coordinator keeps.
std::shared_ptr<Rendezvous> ConnectToRendezvous(const std::string& coordinator,
                                                const v1::Attempt& attempt, std::stop_token stop);

// The model that a job starts from, which may be empty. A large one is read from the coordinator as
// it is needed, and a failure of that is thrown. `request` must outlive it.
std::unique_ptr<ModelFile> ModelOfJob(const std::string& coordinator,
                                      const v1::TrainRequest& request, std::stop_token stop);

}  // namespace cleave
