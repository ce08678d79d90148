#pragma once

// What a worker needs of other daemons, over gRPC. All throw Aborted once `stop` is requested.

#include <memory>
#include <stop_token>
#include <string>

#include "cleave/v1/assignment.pb.h"
#include "common/graph/batch.h"
#include "worker/collectives/rendezvous.h"

namespace cleave {

// Whether the coordinator has had the sampler load the graph, or the first halo will.
enum class Hosting { kAttempt, kStandby };

// The batches of the assigned sampler, which is in another process.
std::shared_ptr<BatchSource> ConnectToSampler(const v1::Assignment& assignment,
                                              const Processor& processor, std::stop_token stop,
                                              Hosting hosting);

std::shared_ptr<Rendezvous> ConnectToRendezvous(const std::string& coordinator,
                                                const v1::Attempt& attempt, std::stop_token stop);

// The model that an attempt's job starts from.
std::string ReadModel(const std::string& coordinator, const v1::Attempt& attempt,
                      const std::stop_token& stop);

}  // namespace cleave
