#include "server/coordinator.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "common/job/job_config.h"
#include "common/rpc/metrics.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

constexpr std::chrono::seconds kStoreWait{10};
constexpr std::chrono::milliseconds kLeaseCheckInterval{500};
constexpr std::chrono::seconds kDiscardRetryInterval{5};

// A job that fails is not tried again.
v1::Attempt OnlyAttempt(const std::string& job_id) {
  v1::Attempt attempt;
  attempt.set_job_id(job_id);
  attempt.set_number(1);
  return attempt;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Open(const std::filesystem::path& folder,
                                                               Cluster& cluster,
                                                               prometheus::Registry& metrics) {
  CLEAVE_ASSIGN_OR_RETURN(auto job_store, JobStore::Open(folder));
  CLEAVE_ASSIGN_OR_RETURN(auto jobs, JobTable::Open(*job_store));
  CLEAVE_ASSIGN_OR_RETURN(const auto leftovers, job_store->LoadLeftovers());
  return absl::WrapUnique(
      new Coordinator(std::move(job_store), std::move(jobs), leftovers, cluster, metrics));
}

Coordinator::Coordinator(std::unique_ptr<JobStore> job_store, std::unique_ptr<JobTable> jobs,
                         const std::vector<std::string>& leftovers, Cluster& cluster,
                         prometheus::Registry& metrics)
    : job_store_(std::move(job_store)),
      jobs_(std::move(jobs)),
      cluster_(cluster),
      jobs_gauge_(AddGauges(metrics, "cleave_coordinator_jobs", "Jobs in each state.")),
      daemons_gauge_(AddGauges(metrics, "cleave_coordinator_daemons",
                               "Daemons of each role that hold a lease.")),
      leftovers_(leftovers.begin(), leftovers.end()) {
  const std::lock_guard lock(mutex_);
  Reconcile();
  lease_thread_ = std::jthread([this](const std::stop_token& stop) { ExpireLeases(stop); });
  discard_thread_ = std::jthread([this](const std::stop_token& stop) { DiscardLeftovers(stop); });
}

Coordinator::~Coordinator() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  for (auto& [id, active] : active_) {
    active.monitor.Stop(
        absl::CancelledError("the coordinator shut down while the job was running"));
  }
  changed_.wait(lock, [&] { return active_.empty(); });
}

absl::StatusOr<v1::Job> Coordinator::Submit(const v1::JobConfig& config,
                                            const Abandoned& abandoned) {
  CLEAVE_ASSIGN_OR_RETURN(v1::JobConfig complete, CompleteJobConfig(config));
  if (config.dataset().name().empty()) return BadInput("dataset is required");
  CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, AwaitStore(abandoned));
  CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset, cluster_.GetDataset(store, config.dataset()));
  CLEAVE_RETURN_IF_ERROR(CheckJobFits(complete, dataset));
  *complete.mutable_dataset() = dataset.ref();
  // A client that has gone would never learn the job's id.
  if (abandoned()) return absl::CancelledError("the submission was cancelled");

  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(v1::Job job, jobs_->Add(complete, TotalSteps(complete, dataset)));
  Reconcile();
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job scheduled, jobs_->Get(job.id()));
  return scheduled.state() == v1::JOB_STATE_QUEUED ? scheduled : job;
}

absl::StatusOr<v1::Job> Coordinator::Cancel(const std::string& job_id) {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(v1::Job job, jobs_->Apply(job_id, JobEvent::kCancel));
  if (const auto active = active_.find(job_id); active != active_.end()) {
    active->second.monitor.Stop(absl::CancelledError("the job was cancelled"));
  }
  Reconcile();
  return job;
}

absl::Status Coordinator::RenewLease(const v1::Daemon& daemon) {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const auto renewal, membership_.Renew(daemon, Clock::now()));
  if (renewal.replaced) OnDaemonLost(*renewal.replaced, "was restarted");
  if (renewal.joined) {
    LOG(INFO) << NameAndAddress(daemon) << " registered as a " << RoleName(daemon.role());
    Reconcile();
  }
  return absl::OkStatus();
}

void Coordinator::ReleaseLease(const std::string& instance, v1::Role role) {
  const std::lock_guard lock(mutex_);
  if (const auto daemon = membership_.Release(instance, role)) {
    OnDaemonLost(*daemon, "shut down");
    Reconcile();
  }
}

std::vector<v1::Daemon> Coordinator::Daemons() const {
  const std::lock_guard lock(mutex_);
  return membership_.List();
}

absl::StatusOr<v1::Daemon> Coordinator::AwaitStore(const Abandoned& abandoned) {
  std::unique_lock lock(mutex_);
  if (WaitUntil(changed_, lock, Clock::now() + kStoreWait, abandoned,
                [&] { return membership_.Store().has_value(); })) {
    return *membership_.Store();
  }
  return absl::UnavailableError(
      "no store is registered with the coordinator; start one with 'cleave serve store'");
}

void Coordinator::Reconcile() {
  changed_.notify_all();
  if (stopping_) return;
  for (const Action& action : Schedule(Snapshot())) {
    if (action.pairs.empty()) {
      jobs_->Report(action.job_id, action.waiting_for);
    } else {
      Start(action);
    }
  }
  UpdateMetrics();
}

ClusterSnapshot Coordinator::Snapshot() const {
  std::map<std::string, PairState> pairs;
  for (const v1::Daemon& daemon : membership_.List()) {
    if (daemon.role() == v1::ROLE_STORE) continue;
    PairState& pair = pairs[daemon.pair()];
    pair.name = daemon.pair();
    (daemon.role() == v1::ROLE_WORKER ? pair.has_worker : pair.has_sampler) = true;
  }
  for (const auto& [id, active] : active_) {
    for (const v1::Daemon& worker : active.plan.workers) {
      if (const auto pair = pairs.find(worker.pair()); pair != pairs.end())
        pair->second.busy = true;
    }
  }
  ClusterSnapshot snapshot;
  snapshot.has_store = membership_.Store().has_value();
  for (const auto& [name, pair] : pairs) snapshot.pairs.push_back(pair);
  for (const v1::Job& job : jobs_->Queued()) {
    snapshot.queue.push_back({job.id(), job.config().parallel().workers()});
  }
  return snapshot;
}

void Coordinator::Start(const Action& action) {
  const absl::StatusOr<v1::Job> job = jobs_->Apply(action.job_id, JobEvent::kStart);
  if (!job.ok()) {
    jobs_->Fail(action.job_id, job.status().message());
    return;
  }
  ActiveAttempt& active = active_[action.job_id];
  AttemptPlan& plan = active.plan;
  plan.attempt = OnlyAttempt(action.job_id);
  plan.config = job->config();
  plan.store = *membership_.Store();
  const std::vector<v1::Daemon> daemons = membership_.List();
  for (const std::string& pair : action.pairs) {
    for (const v1::Daemon& daemon : daemons) {
      if (daemon.pair() != pair) continue;
      if (daemon.role() == v1::ROLE_WORKER) plan.workers.push_back(daemon);
      if (daemon.role() == v1::ROLE_SAMPLER) plan.samplers.push_back(daemon);
    }
  }
  rendezvous_.Open(plan.attempt);
  std::erase_if(attempt_threads_, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  attempt_threads_.push_back(
      std::async(std::launch::async, [this, &active] { RunAttempt(active); }));
}

void Coordinator::RunAttempt(ActiveAttempt& active) {
  const std::string id = active.plan.attempt.job_id();
  const absl::Status outcome = cluster_.Run(
      active.plan, active.monitor, [&](const std::string& activity, const v1::Progress* progress) {
        jobs_->Report(id, activity, progress);
      });
  const std::lock_guard lock(mutex_);
  Finish(active, outcome);
  active_.erase(id);
  Reconcile();
}

void Coordinator::Finish(const ActiveAttempt& active, absl::Status outcome) {
  const std::string& id = active.plan.attempt.job_id();
  rendezvous_.Close(active.plan.attempt);
  // A dead daemon's lease would last long enough to fail the whole queue, job by job. One that is
  // alive after all registers again within a second.
  for (const std::string& instance : active.monitor.Unreachable()) {
    for (const v1::Role role : {v1::ROLE_STORE, v1::ROLE_SAMPLER, v1::ROLE_WORKER}) {
      if (const auto lost = membership_.Release(instance, role))
        OnDaemonLost(*lost, "is unavailable");
    }
  }
  if (outcome.ok()) outcome = jobs_->Apply(id, JobEvent::kSucceed).status();
  if (outcome.ok()) return;
  jobs_->Fail(id, outcome.message());
  leftovers_.push_back(id);
}

void Coordinator::OnDaemonLost(const v1::Daemon& daemon, std::string_view how) {
  const std::string message = absl::StrCat(NameAndAddress(daemon), " ", how);
  LOG(INFO) << "lost a " << RoleName(daemon.role()) << ": " << message;
  for (auto& [id, active] : active_) {
    if (active.plan.Uses(daemon.instance())) active.monitor.Stop(absl::CancelledError(message));
  }
}

void Coordinator::UpdateMetrics() {
  for (const v1::JobState state :
       {v1::JOB_STATE_QUEUED, v1::JOB_STATE_RUNNING, v1::JOB_STATE_SUCCEEDED, v1::JOB_STATE_FAILED,
        v1::JOB_STATE_CANCELLED}) {
    jobs_gauge_.Add({{"state", StateName(state)}}).Set(jobs_->Count(state));
  }
  const std::vector<v1::Daemon> daemons = membership_.List();
  for (const v1::Role role : {v1::ROLE_STORE, v1::ROLE_SAMPLER, v1::ROLE_WORKER}) {
    daemons_gauge_.Add({{"role", RoleName(role)}})
        .Set(std::ranges::count(daemons, role, &v1::Daemon::role));
  }
}

void Coordinator::ExpireLeases(const std::stop_token& stop) {
  const std::string how = absl::StrCat("has been silent for ", kLeaseDuration.count(), " seconds");
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const Clock::time_point due = Clock::now() + kLeaseCheckInterval;
    changed_.wait_until(lock, stop, due, [] { return false; });
    const Clock::time_point now = Clock::now();
    // If this process was suspended or stalled, the silence is its own fault.
    if (now - due > kLeaseCheckInterval) membership_.RenewAll(now);
    const std::vector<v1::Daemon> expired = membership_.Expire(now);
    for (const v1::Daemon& daemon : expired) OnDaemonLost(daemon, how);
    if (!expired.empty()) Reconcile();
  }
}

void Coordinator::DiscardLeftovers(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto has_work = [&] { return !leftovers_.empty() && membership_.Store().has_value(); };
  while (changed_.wait(lock, stop, has_work) && !stop.stop_requested()) {
    const std::string id = leftovers_.front();
    leftovers_.pop_front();
    const v1::Daemon store = *membership_.Store();
    lock.unlock();
    absl::Status status = cluster_.Discard(store, OnlyAttempt(id), stop);
    if (status.ok()) status = job_store_->ForgetLeftovers(id);
    lock.lock();
    if (status.ok()) continue;
    LOG(WARNING) << "cannot discard the partial results of " << id << " yet: " << status.message();
    leftovers_.push_back(id);
    changed_.wait_for(lock, stop, kDiscardRetryInterval, [] { return false; });
  }
}

}  // namespace cleave
