#include "worker/collectives/rendezvous.h"

#include <stdexcept>
#include <utility>

#include "common/graph/waiting.h"

namespace cleave {

std::string AwaitKey(Rendezvous& rendezvous, const std::string& key, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kStopCheckInterval{500};
  const auto deadline = std::chrono::steady_clock::now() + kPeerDeadline;
  while (std::chrono::steady_clock::now() < deadline) {
    ThrowIfStopped(stop);
    if (auto value = rendezvous.Get(key, kStopCheckInterval)) return *std::move(value);
  }
  throw std::runtime_error("the job's other daemons did not set '" + key + "' in time");
}

void AwaitEveryone(Rendezvous& rendezvous, const std::string& name, int count,
                   const std::stop_token& stop) {
  if (rendezvous.Add(name + "/arrived", 1) == count) rendezvous.Set(name, "");
  AwaitKey(rendezvous, name, stop);
}

}  // namespace cleave
