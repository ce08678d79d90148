#pragma once

#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "server/cluster.h"
#include "server/job_table.h"
#include "server/membership.h"
#include "server/rendezvous.h"
#include "server/scheduler.h"

namespace cleave {

// Ties jobs to daemons: whenever either changes, it asks the scheduler what to do and does it.
// Thread-safe. The public methods keep the contracts of the calls that they serve.
class Coordinator {
 public:
  // `cluster` and `metrics` must outlive the coordinator.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(const std::filesystem::path& folder,
                                                           Cluster& cluster,
                                                           prometheus::Registry& metrics);
  // Fails the running jobs and waits for their calls to end. Queued jobs stay queued.
  ~Coordinator();

  absl::StatusOr<v1::Job> Submit(const v1::JobConfig& config, const Abandoned& abandoned);
  absl::StatusOr<v1::Job> Cancel(const std::string& job_id);
  const JobTable& jobs() const { return *jobs_; }

  absl::Status RenewLease(const v1::Daemon& daemon);
  void ReleaseLease(const std::string& instance, v1::Role role);
  std::vector<v1::Daemon> Daemons() const;
  // UNAVAILABLE if none registers within a few seconds.
  absl::StatusOr<v1::Daemon> AwaitStore(const Abandoned& abandoned);

  Rendezvous& rendezvous() { return rendezvous_; }

 private:
  struct ActiveAttempt {
    AttemptPlan plan;
    AttemptMonitor monitor;
  };

  Coordinator(std::unique_ptr<JobStore> job_store, std::unique_ptr<JobTable> jobs,
              const std::vector<std::string>& leftovers, Cluster& cluster,
              prometheus::Registry& metrics);

  // These need the lock.
  void Reconcile();
  ClusterSnapshot Snapshot() const;
  void Start(const Action& action);
  void Finish(const ActiveAttempt& active, absl::Status outcome);
  void OnDaemonLost(const v1::Daemon& daemon, std::string_view how);
  void UpdateMetrics();

  // The bodies of threads.
  void RunAttempt(ActiveAttempt& active);
  void ExpireLeases(const std::stop_token& stop);
  void DiscardLeftovers(const std::stop_token& stop);

  const std::unique_ptr<JobStore> job_store_;
  const std::unique_ptr<JobTable> jobs_;
  Cluster& cluster_;
  Rendezvous rendezvous_;
  prometheus::Family<prometheus::Gauge>& jobs_gauge_;
  prometheus::Family<prometheus::Gauge>& daemons_gauge_;

  mutable std::mutex mutex_;  // Taken before any other, and never held during a call to a daemon.
  std::condition_variable_any changed_;
  Membership membership_;
  std::map<std::string, ActiveAttempt> active_;  // By job. An attempt holds its pairs while here.
  std::deque<std::string> leftovers_;            // Jobs whose partial results are to be discarded.
  bool stopping_ = false;

  // Last, so that they are joined first.
  std::vector<std::future<void>> attempt_threads_;
  std::jthread lease_thread_;
  std::jthread discard_thread_;
};

}  // namespace cleave
