#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "cleave/v1/membership.pb.h"

namespace cleave {

// Keeps a daemon registered with the coordinator until destroyed, by a heartbeat from a thread of
// its own. It waits for a coordinator that is not up yet, and registers again with one that
// restarts. Thread-safe.
class Lease {
 public:
  Lease(const std::string& coordinator, const v1::Daemon& daemon);

  // Asks the coordinator to move jobs off this daemon and to give it no more.
  void Drain();
  // Waits until no job uses the daemon, or the coordinator is out of reach, or the deadline.
  void AwaitDrained(std::chrono::steady_clock::time_point deadline);

 private:
  void Hold(const std::stop_token& stop, const std::string& coordinator, const v1::Daemon& daemon);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool draining_ = false;
  bool drained_ = false;
  std::jthread thread_;
};

}  // namespace cleave
