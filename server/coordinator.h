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
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/coordinator.pb.h"
#include "cleave/v1/sampler.pb.h"
#include "common/rpc/metrics.h"
#include "server/cluster.h"
#include "server/interconnects.h"
#include "server/job_table.h"
#include "server/membership.h"
#include "server/model_run.h"
#include "server/quarantine.h"
#include "server/recovery.h"
#include "server/rendezvous.h"
#include "server/scheduler.h"
#include "server/serving_placement.h"
#include "server/step_log.h"
#include "server/worker_memory.h"

namespace cleave {

// Runs jobs on daemons. A worker and its sampler make a pair, and each attempt of a job holds some
// pairs until it ends. Whenever the jobs or the daemons change, the coordinator asks the scheduler
// what to do and does it.
//
// Thread-safe. A public method without a comment keeps the contract of the RPC that it serves,
// which is in the .proto files. A method that waits gives up once `abandoned` returns true.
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

  absl::StatusOr<v1::Job> Submit(const v1::SubmitJobRequest& request, const Abandoned& abandoned) {
    return Submit(request, NewModel(), abandoned);
  }
  // The same for a request whose model has been appended to a NewModel instead.
  absl::StatusOr<v1::Job> Submit(const v1::SubmitJobRequest& request, JobModel uploaded,
                                 const Abandoned& abandoned);
  JobModel NewModel() { return JobModel(*job_store_); }
  absl::StatusOr<v1::Job> Cancel(const std::string& job_id);
  absl::StatusOr<v1::Job> Resume(const std::string& job_id, const Abandoned& abandoned);
  absl::Status DeleteJob(const std::string& job_id, const Abandoned& abandoned);
  absl::Status DeleteDataset(const std::string& name, const Abandoned& abandoned);
  // Adds to `request.keep` the versions that jobs have. With `if_it_pays` it also keeps those that
  // have been read lately, and does nothing while another compaction is under way.
  absl::StatusOr<v1::CompactDatasetResponse> Compact(v1::CompactDatasetRequest request,
                                                     const Abandoned& abandoned);
  // Keeps automatic compaction away from a version that a client's loader reads outside any job.
  void NoteRead(const v1::DatasetRef& dataset);
  // A snapshot of the job database. Nothing is deleted until `meanwhile` has returned, so the store
  // can take a matching snapshot in it.
  absl::StatusOr<std::unique_ptr<BackupFiles>> Backup(absl::FunctionRef<absl::Status()> meanwhile);
  // The job, once any cancelled attempt of it has saved its checkpoint.
  absl::StatusOr<v1::Job> AwaitCheckpoint(const std::string& job_id, const Abandoned& abandoned);
  // Returns false if the reader has gone.
  using StepSink = std::function<bool(const v1::WatchStepsResponse&)>;
  absl::Status WatchSteps(const v1::WatchStepsRequest& request, const Abandoned& abandoned,
                          const StepSink& send);
  const JobTable& jobs() const { return *jobs_; }

  // What a request runs, with the model and the defaults that it takes from an earlier job.
  // `weights` has an uploaded model, or else is empty and receives the request's.
  absl::StatusOr<ModelRun> Resolve(const v1::SubmitJobRequest& request, JobModel weights,
                                   const Abandoned& abandoned);
  // The pairs that allow `modules`, and that no job is using, by their workers' names.
  // INVALID_ARGUMENT if there are workers and none of them allows them all.
  absl::StatusOr<std::vector<IdlePair>> IdlePairs(const std::vector<std::string>& modules) const;

  // Prefers a sampler that no job is using. UNAVAILABLE if none registers within a few seconds.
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
  enum class Shards { kFirst, kEnoughForJobs, kAll };
  // Returns shard 0. UNAVAILABLE if those needed do not register within a few seconds.
  absl::StatusOr<v1::Daemon> AwaitStore(const Abandoned& abandoned, Shards needed = Shards::kFirst);
  // Whether some shard has registered since then.
  bool StoreJoinedSince(Clock::time_point time) const;

  Rendezvous& rendezvous() { return rendezvous_; }

 private:
  static constexpr std::string_view kShutDown = "shut down";

  struct ActiveAttempt {
    AttemptPlan plan;
    AttemptMonitor monitor;
    std::atomic<bool> has_stepped = false;
    // It has reached its daemons, so the death of one may be its doing.
    std::atomic<bool> has_begun = false;
    bool lost_worker = false;
    bool cancelled = false;
    // An attempt waits for the memory that those before it have claimed.
    HostClaims claims;
    int64_t claim_number = 0;
    // Why it has been asked to checkpoint and end, and when it is stopped if it has not.
    std::string suspension;
    Clock::time_point stop_at = Clock::time_point::max();
    // It trains, and was given fewer pairs than the job asked for.
    bool is_shrunk = false;
    v1::Dataset dataset;  // Only if so.
    // The longest that its learned embeddings should take to save.
    std::chrono::seconds saving_embeddings{0};
    // If it has been asked to checkpoint and end so as to grow: the pairs that are kept for that.
    std::vector<std::string> growing_to;

    bool MayGrow() const {
      return is_shrunk && has_stepped && suspension.empty() && growing_to.empty();
    }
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
  // Refuses a job that even the largest workers could not hold. Returns what it needs of each.
  absl::StatusOr<int64_t> CheckWorkersHaveRoom(const v1::JobConfig& config,
                                               const v1::Dataset& dataset) const;
  bool MayRun(const std::string& job_id) const {
    return !limits_.is_private || requested_.contains(job_id);
  }
  // The least memory that the job needs of each worker, or 0 if that is not known.
  int64_t LeastBytesOf(const std::string& job_id) const {
    const auto requested = requested_.find(job_id);
    return requested != requested_.end() ? requested->second : 0;
  }
  // The id of another job that claimed a host's memory earlier, if there is too little for both.
  std::optional<std::string> InTheWayOf(const ActiveAttempt& active, const HostClaims& claims,
                                        int64_t claim_number) const;
  // False if the job has failed.
  bool SurvivesWorkerDeath(const ActiveAttempt& active, std::string_view fault);
  // FAILED_PRECONDITION names a job that is `chosen` and has not ended. Waits for one that has
  // been cancelled to let go of its daemons.
  absl::Status CheckEnded(std::unique_lock<std::mutex>& lock,
                          const std::function<bool(const v1::Job&)>& chosen);
  std::optional<v1::Daemon> IdlestSampler() const;
  void Reconcile();
  ClusterSnapshot Snapshot(Clock::time_point now) const;
  QueuedJob Recovering(const v1::Job& job, Clock::time_point now) const;
  void Start(const Action& action);
  // Gives the plan the daemons of these pairs.
  void PlaceOn(std::span<const std::string> pairs, AttemptPlan& plan) const;
  void Wait(const Action& action, const ClusterSnapshot& cluster, Clock::time_point now);
  void Suspend(ActiveAttempt& active, const std::string& why);
  // Returns whether the job has succeeded.
  bool Finish(const ActiveAttempt& active, const absl::StatusOr<Ending>& ending);
  void Fail(const std::string& job_id, std::string_view error);
  void OnDaemonLost(const v1::Daemon& daemon, std::string_view how);
  void UpdateMetrics();
  // Whether more steps may come. A cancelled job's attempt goes on until its checkpoint.
  bool MayStep(const std::string& job_id) const;
  std::shared_ptr<StepLog> StepLogOf(const std::string& job_id);
  void CloseStepLogs();

  // These need the lock too, and are in coordinator_regrowth.cc.
  // Suspends the attempts that should go on with more workers.
  void GrowJobs(Clock::time_point now);
  // Whether the job would fit the memory of these pairs, and could start on them at once.
  bool CouldMove(const ActiveAttempt& active, const std::vector<std::string>& pairs);
  // Keeps the job from growing onto those of `workers` that the plan does not use.
  void DeclineOthers(const AttemptPlan& plan, std::span<const v1::Daemon> workers);
  // For a job that is about to start an attempt on so many workers.
  absl::Status NoteGrowth(const v1::Job& job, int workers);
  // For a job whose attempt has failed: whether it goes back to the workers that it grew from.
  bool FallsBack(const std::string& job_id);

  // These take the lock, and call daemons.
  absl::Status FitToWorkers(ActiveAttempt& active);
  // Gives the plan the interconnect of some of its workers, and saves it with the job. A failure to
  // measure is not an error.
  absl::Status SettleInterconnect(ActiveAttempt& active, std::span<const v1::Daemon> workers);
  absl::StatusOr<ExchangeRates> RecallOrMeasure(ActiveAttempt& active,
                                                std::span<const v1::Daemon> workers);
  // Gets a dataset version, after waiting out any compaction that may free it. Needs
  // `deletion_mutex_`.
  absl::StatusOr<v1::Dataset> GetLastingDataset(const v1::Daemon& store, const v1::DatasetRef& ref,
                                                const Abandoned& abandoned);

  // The bodies of threads.
  void RunAttempt(ActiveAttempt& active);
  void KeepTime(const std::stop_token& stop);

  const std::unique_ptr<JobStore> job_store_;
  const std::unique_ptr<JobTable> jobs_;
  Cluster& cluster_;
  const QueueLimits limits_;
  Rendezvous rendezvous_;
  Metrics metrics_;

  std::mutex compaction_mutex_;  // Held throughout one, and taken first.
  // Shared while a job is being queued, and exclusive while something is being deleted.
  std::shared_mutex deletion_mutex_;
  mutable std::mutex mutex_;  // Taken after that one, and never held during a call to a daemon.
  std::condition_variable_any changed_;
  Membership membership_;
  Quarantine quarantine_;
  InterconnectCache interconnects_;
  std::map<std::string, ActiveAttempt> active_;  // By job. An attempt holds its pairs while here.
  std::map<std::string, Recovery> recoveries_;   // Of each running job that has been interrupted.
  // The jobs that this process has queued, with the least memory that each needs of a worker.
  std::map<std::string, int64_t> requested_;
  // Of jobs that have not ended. A reader keeps a closed one until it has read it all.
  std::map<std::string, std::shared_ptr<StepLog>> step_logs_;
  Clock::time_point last_joined_;
  Clock::time_point store_last_joined_;
  int64_t claims_made_ = 0;
  std::optional<v1::CompactDatasetRequest> compacting_;
  std::map<std::pair<std::string, int64_t>, Clock::time_point> read_at_;  // By name and version.
  bool stopping_ = false;

  // Last, so that they are joined first.
  std::vector<std::future<void>> attempt_threads_;
  std::jthread clock_thread_;
};

}  // namespace cleave
