#pragma once

#include <memory>
#include <string>
#include <thread>

#include "absl/synchronization/notification.h"
#include "cleave/v1/membership.pb.h"

namespace cleave {

// Keeps a daemon registered with the coordinator, from a thread of its own, until destroyed.
// It waits for a coordinator that is not up yet, and registers again with one that restarts.
class Lease {
 public:
  Lease(const std::string& coordinator, const v1::Daemon& daemon);
  ~Lease();

 private:
  void Hold(const std::string& coordinator, const v1::Daemon& daemon);

  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace cleave
