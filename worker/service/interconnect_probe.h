#pragma once

// The workers' benchmark of their interconnect, from which the coordinator estimates what a step's
// exchanges will cost. NCCL picks NVLink, shared memory, RDMA or TCP by itself, and these differ a
// hundredfold, so only a measurement tells.

#include <memory>
#include <stop_token>
#include <string>

#include "cleave/v1/worker.pb.h"
#include "worker/collectives/collectives.h"

namespace cleave {

// The one replica that a request describes. `host` is where other workers reach this one. Throws
// std::invalid_argument unless the request is consistent, and `processor` can take part.
ProcessGroupOptions ProbeGroupOf(const v1::MeasureInterconnectRequest& request,
                                 const Processor& processor, const std::string& host);

// Joins the group, and times all-to-alls in at most 64 MiB of the device's memory, for a few tenths
// of a second at most on a local network. Every member calls it, and all get the same figures. Its
// rendezvous keys stay apart from those of the attempt's training. Throws as Collectives does.
v1::MeasureInterconnectResponse ProbeInterconnect(const ProcessGroupOptions& group, Device& device,
                                                  std::shared_ptr<Rendezvous> rendezvous,
                                                  const std::stop_token& stop);

}  // namespace cleave
