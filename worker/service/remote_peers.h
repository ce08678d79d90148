#pragma once

// What a worker needs of other daemons, over gRPC. All throw Aborted once `stop` is requested.

#include <memory>
#include <stop_token>
#include <string>

#include "cleave/v1/assignment.pb.h"
#include "common/graph/batch.h"
#include "common/job/job_plan.h"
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

// The model.safetensors that a job starts from, for when it is too large for the Train request.
std::string ReadModel(const std::string& coordinator, const v1::Attempt& attempt,
                      const std::stop_token& stop);

}  // namespace cleave
