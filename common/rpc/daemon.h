#pragma once

#include <prometheus/registry.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/membership.pb.h"
#include "common/rpc/daemon_flags.h"

namespace grpc {
class Service;
}

namespace cleave {

class DeviceWatch;

// One role that a process registers with the coordinator.
struct Registration {
  v1::Role role = v1::ROLE_UNSPECIFIED;
  v1::Daemon device = {};  // Only the fields that describe its device, if it has one.
};

// What the four daemons share: logging, signals, the gRPC server with health and reflection,
// metrics, and leases. Construct it first in main, before any thread starts.
class Daemon {
 public:
  // Exits with 2 if the flags for security are wrong.
  explicit Daemon(DaemonFlags flags);

  const DaemonFlags& flags() const { return flags_; }
  prometheus::Registry& metrics() { return *metrics_; }
  // The value of --data, or else a folder for the role in $CLEAVE_HOME.
  std::filesystem::path DataDirectory() const;
  // The host at which other daemons reach this one.
  std::string AdvertisedHost() const;

  // Has `refresh` set its gauges before each scrape. Call it before Serve.
  void OnScrape(std::function<void()> refresh) { refreshers_.push_back(std::move(refresh)); }
  // Has `drain` run after the signal to stop, while calls are still served.
  void OnShutdown(std::function<void()> drain) { drain_ = std::move(drain); }
  // Has Serve end the process with status 1 once `fatal_error` returns text, so that a daemon whose
  // device has failed gets no more jobs. It is called often, from any thread. Call it before Serve.
  void WatchDevice(std::string name, std::function<std::string()> fatal_error);

  // Serves until SIGINT or SIGTERM, lets its jobs checkpoint, and returns the exit status. Once
  // listening, it prints one line of JSON on standard output, with an "address", and "metrics" and
  // "health" addresses that may be empty.
  int Serve(const std::vector<grpc::Service*>& services,
            const std::vector<Registration>& registrations);

  // Prints why the daemon cannot run, and returns the exit status.
  int Fail(const absl::Status& status) const;

 private:
  v1::Daemon Describe(const Registration& registration, v1::Daemon process) const;
  // Holds a lease for each registration until a signal, and then until its jobs have moved away.
  void StayRegistered(const std::vector<Registration>& registrations, const v1::Daemon& process);

  DaemonFlags flags_;
  std::shared_ptr<prometheus::Registry> metrics_;
  std::vector<std::function<void()>> refreshers_;
  std::function<void()> drain_;
  std::shared_ptr<DeviceWatch> device_watch_;  // May be null.
};

}  // namespace cleave
