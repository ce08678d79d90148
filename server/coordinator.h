#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/coordinator.pb.h"
#include "cleave/v1/sampler.pb.h"
#include "common/rpc/metrics.h"
#include "server/cluster.h"
#include "server/job_table.h"
#include "server/membership.h"
#include "server/model_run.h"
#include "server/quarantine.h"
#include "server/recovery.h"
#include "server/rendezvous.h"
#include "server/scheduler.h"

namespace cleave {

// Ties jobs to daemons: whenever either changes, it asks the scheduler what to do and does it.
// Thread-safe. The public methods keep the contracts of the calls that they serve.
class Coordinator {
 public:
  // `cluster` and `metrics` must outlive the coordinator. Jobs that were running recover.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(const std::filesystem::path& folder,
                                                           Cluster& cluster,
                                                           prometheus::Registry& metrics,
                                                           const QueueLimits& limits = {});
  // Stops every attempt and waits for its calls to end. Jobs keep their states.
  ~Coordinator();
  // Starts no more attempts, and waits for those that are running to checkpoint and end.
  void Drain();

  absl::StatusOr<v1::Job> Submit(const v1::SubmitJobRequest& request, const Abandoned& abandoned);
  absl::StatusOr<v1::Job> Cancel(const std::string& job_id);
  absl::StatusOr<v1::Job> Resume(const std::string& job_id, const Abandoned& abandoned);
  absl::Status DeleteJob(const std::string& job_id, const Abandoned& abandoned);
  absl::Status DeleteDataset(const std::string& name, const Abandoned& abandoned);
  const JobTable& jobs() const { return *jobs_; }

  // What a request runs, with the model and the defaults that it takes from an earlier job.
  absl::StatusOr<ModelRun> Resolve(const v1::SubmitJobRequest& request, const Abandoned& abandoned);
  struct Pair {
    v1::Daemon worker;
    v1::Daemon sampler;
  };
  // One that no job is using, and the same for one `affinity` while those stay the same.
  // RESOURCE_EXHAUSTED if there is none within a few seconds.
  absl::StatusOr<Pair> AwaitIdlePair(size_t affinity, const Abandoned& abandoned);

  // One that no job is using, if there is any. UNAVAILABLE if none registers within a few seconds.
  absl::StatusOr<v1::Daemon> AwaitSampler(const Abandoned& abandoned);

  struct LayoutPlan {
    v1::Daemon sampler;
    v1::ComputeLayoutRequest request;
  };
  absl::StatusOr<LayoutPlan> PlanLayout(v1::MakeLayoutRequest wanted, const Abandoned& abandoned);

  // Returns whether a job is using the daemon.
  absl::StatusOr<bool> RenewLease(const v1::Daemon& daemon);
  void ReleaseLease(const std::string& instance, v1::Role role);
  std::vector<v1::Daemon> Daemons() const;
  enum class Shards { kFirst, kAll };
  // Returns shard 0. UNAVAILABLE if those needed do not register within a few seconds.
  absl::StatusOr<v1::Daemon> AwaitStore(const Abandoned& abandoned, Shards needed = Shards::kFirst);

  Rendezvous& rendezvous() { return rendezvous_; }

 private:
  struct ActiveAttempt {
    AttemptPlan plan;
    AttemptMonitor monitor;
    std::atomic<bool> has_stepped = false;
    bool cancelled = false;
    // Why it has been asked to checkpoint and end, and when it is stopped if it has not.
    std::string suspension;
    Clock::time_point stop_at = Clock::time_point::max();
  };

  struct Metrics {
    explicit Metrics(prometheus::Registry& registry);

    prometheus::Family<prometheus::Gauge>& jobs;
    prometheus::Family<prometheus::Gauge>& daemons;
    prometheus::Gauge& recovering;
    prometheus::Gauge& queue_wait;
    prometheus::Gauge& store_ready;
    prometheus::Counter& recoveries;
    prometheus::Counter& failures;
  };

  Coordinator(std::unique_ptr<JobStore> job_store, std::unique_ptr<JobTable> jobs, Cluster& cluster,
              prometheus::Registry& metrics, const QueueLimits& limits);

  // These need the lock.
  absl::Status CheckQueueHasRoom() const;
  // FAILED_PRECONDITION names a job that is `chosen` and has not ended. Waits for one that has
  // been cancelled to let go of its daemons.
  absl::Status CheckEnded(std::unique_lock<std::mutex>& lock,
                          const std::function<bool(const v1::Job&)>& chosen);
  std::optional<v1::Daemon> IdlestSampler() const;
  void Reconcile();
  ClusterSnapshot Snapshot(Clock::time_point now) const;
  void Start(const Action& action);
  void Wait(const Action& action, const ClusterSnapshot& cluster, Clock::time_point now);
  void Suspend(ActiveAttempt& active, const std::string& why);
  // Returns whether the job has succeeded.
  bool Finish(const ActiveAttempt& active, const absl::StatusOr<Ending>& ending);
  void Fail(const std::string& job_id, std::string_view error);
  void OnDaemonLost(const v1::Daemon& daemon, std::string_view how);
  void UpdateMetrics();

  // Takes the lock, after a call to the store.
  absl::Status ChooseShares(AttemptPlan& plan);

  // The bodies of threads.
  void RunAttempt(ActiveAttempt& active);
  void KeepTime(const std::stop_token& stop);

  const std::unique_ptr<JobStore> job_store_;
  const std::unique_ptr<JobTable> jobs_;
  Cluster& cluster_;
  const QueueLimits limits_;
  Rendezvous rendezvous_;
  Metrics metrics_;

  // Shared while a job is being queued, and exclusive while something is being deleted.
  std::shared_mutex deletion_mutex_;
  mutable std::mutex mutex_;  // Taken after that one, and never held during a call to a daemon.
  std::condition_variable_any changed_;
  Membership membership_;
  Quarantine quarantine_;
  std::map<std::string, ActiveAttempt> active_;  // By job. An attempt holds its pairs while here.
  std::map<std::string, Recovery> recoveries_;   // Of each running job that has been interrupted.
  bool stopping_ = false;

  // Last, so that they are joined first.
  std::vector<std::future<void>> attempt_threads_;
  std::jthread clock_thread_;
};

}  // namespace cleave
