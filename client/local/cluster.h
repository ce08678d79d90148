#pragma once

// Runs all of Cleave's daemons on this machine, for `cleave up` and for commands that are given no
// server.

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/local/child_process.h"
#include "client/local/stop.h"
#include "common/python_options.h"
#include "common/rpc/security.h"

namespace cleave {

// A guard against typing errors, since each worker is a process of a few hundred megabytes.
inline constexpr int kMaxLocalWorkers = 64;

struct WorkerOptions {
  int count = 0;
  int threads = 0;  // For each; 0 divides this process's cores among them.
  // Given to the workers round-robin. If it is empty, each worker chooses.
  std::vector<std::string> devices = {};
  // Whether each worker's sampler is a process of its own.
  bool separate_samplers = false;
  PythonOptions python = {};
};

struct ClusterOptions {
  std::string listen = "127.0.0.1:0";
  std::filesystem::path coordinator_data;
  std::filesystem::path store_data;
  WorkerOptions workers;
  // Whether it serves just this command: with no metrics, no log but errors, and no earlier jobs.
  bool is_private = true;
  // The daemons' TLS files and token. This process also dials with them from then on.
  SecurityFlags security = {};
  bool insecure = false;
  // If set, then once all daemons have registered, the death of a worker or a sampler is reported
  // here and does not request `stop`.
  std::function<void(const std::string& message)> on_worker_death = nullptr;
};

// A running daemon, as it is shown to the user. `metrics` is the address of its metrics.
struct DaemonInfo {
  std::string name;
  std::string role;
  std::string address;
  std::string metrics;
  int pid = 0;
};

// A coordinator, a store and workers as children of this process, ended when it is destroyed.
// A daemon that dies requests `stop`, with a cause that names it.
class LocalCluster {
 public:
  // Returns once datasets can be imported; workers may still be starting. `stop` must outlive it.
  static absl::StatusOr<std::unique_ptr<LocalCluster>> Start(ClusterOptions options, Stop& stop);
  ~LocalCluster();

  // Waits until every daemon has registered, and describes them, the coordinator first.
  absl::StatusOr<std::vector<DaemonInfo>> AwaitAll();
  // Kills the workers and samplers. They keep nothing on disk, so they need no orderly exit.
  void EndWorkers();
  // Replaces the workers with `count` new ones, which divide the cores among them, and waits until
  // they have registered. No job may be running.
  absl::Status ReplaceWorkers(int count);

  // The coordinator's.
  const std::string& address() const { return address_; }
  const std::string& store_address() const { return store_address_; }

 private:
  struct Member {
    std::string name;
    std::string role;
    std::unique_ptr<ChildProcess> process;
  };

  LocalCluster(ClusterOptions options, Stop& stop) : options_(std::move(options)), stop_(stop) {}
  absl::Status Launch(const std::string& role, const std::string& name,
                      std::vector<std::string> flags);
  absl::Status LaunchWorkers();
  absl::StatusOr<DaemonInfo> AwaitListening(const Member& member) const;
  absl::Status AwaitRegistered(const Member& member) const;

  ClusterOptions options_;
  Stop& stop_;
  std::string address_;
  std::string store_address_;
  std::atomic<bool> all_registered_ = false;
  int pairs_started_ = 0;
  std::vector<Member> members_;
};

}  // namespace cleave
