#pragma once

#include <c10/util/intrusive_ptr.h>

#include <memory>
#include <stop_token>
#include <string>

#include "worker/collectives/rendezvous.h"

namespace c10d {
class Backend;
}

namespace cleave {

struct BackendOptions {
  std::string name;  // Keeps this group's rendezvous keys apart from others'.
  int rank = 0;
  int size = 1;
  bool use_nccl = false;
  int gpu = -1;
  std::string host;
};

// Joins an NCCL or Gloo group. This returns once every member has connected.
c10::intrusive_ptr<c10d::Backend> JoinGroup(const BackendOptions& options,
                                            std::shared_ptr<Rendezvous> rendezvous,
                                            std::stop_token stop);

// Waits for a key. Throws Aborted once `stop` is requested.
std::string AwaitKey(Rendezvous& rendezvous, const std::string& key, const std::stop_token& stop);

}  // namespace cleave
