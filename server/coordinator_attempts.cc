// How the coordinator starts, follows and retries attempts.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/job/job_config.h"
#include "common/job/outputs.h"
#include "common/job/planning/job_shape.h"
#include "common/job/planning/resizing.h"
#include "common/rpc/address.h"
#include "common/rpc/attempt_calls.h"
#include "common/status.h"
#include "server/coordinator.h"
#include "server/daemon_device.h"
#include "server/shares.h"

namespace cleave {
namespace {

constexpr std::chrono::milliseconds kTick{250};
// A cancelled job gets extra time to save its learned embeddings, at this modest rate.
constexpr double kEmbeddingsSavedPerSecond = 2e6;  // Weights, of 16 bytes each.
// When a cluster starts, its workers register within about this long of each other.
constexpr std::chrono::seconds kJoiningTakes{3};
constexpr int kMostWorkerDeaths = 3;
// A tick that is this late shows that the coordinator itself was stalled.
constexpr std::chrono::seconds kStalledAfter{2};

}  // namespace

Coordinator::Metrics::Metrics(prometheus::Registry& registry)
    : jobs(AddGauges(registry, "cleave_coordinator_jobs", "Jobs in each state.")),
      daemons(AddGauges(registry, "cleave_coordinator_daemons",
                        "Daemons of each role that hold a lease.")),
      recovering(AddGauge(registry, "cleave_coordinator_recovering_jobs",
                          "Running jobs that wait to go on after a fault.")),
      queue_wait(AddGauge(registry, "cleave_coordinator_queue_wait_seconds",
                          "How long the first job in the queue has waited.")),
      store_ready(AddGauge(registry, "cleave_coordinator_store_ready",
                           "1 if every shard of the store holds a lease.")),
      recoveries(AddCounter(registry, "cleave_coordinator_recoveries_total",
                            "Times that a job went on after a fault or a shutdown.")),
      failures(AddCounter(registry, "cleave_coordinator_failures_total", "Jobs that failed.")) {}

void Coordinator::Reconcile() {
  changed_.notify_all();
  CloseStepLogs();
  if (stopping_) return;
  const Clock::time_point now = Clock::now();
  const ClusterSnapshot cluster = Snapshot(now);
  for (const Action& action : Schedule(cluster)) {
    if (action.pairs.empty()) {
      Wait(action, cluster, now);
    } else {
      Start(action);
    }
  }
  GrowJobs(now);
  UpdateMetrics();
}

ClusterSnapshot Coordinator::Snapshot(Clock::time_point now) const {
  std::map<std::string, PairState> pairs;
  for (const v1::Daemon& daemon : membership_.ForJobs()) {
    if (daemon.role() == v1::ROLE_STORE || daemon.draining()) continue;
    if (quarantine_.Holds(daemon.instance(), now)) continue;
    PairState& pair = pairs[daemon.pair()];
    const double steady = membership_.SteadySeconds(daemon, now);
    pair.steady_seconds = pair.name.empty() ? steady : std::min(pair.steady_seconds, steady);
    pair.name = daemon.pair();
    (daemon.role() == v1::ROLE_WORKER ? pair.has_worker : pair.has_sampler) = true;
    if (daemon.role() == v1::ROLE_WORKER) {
      // Only a CPU worker is held to an estimate.
      const bool limited = RunsOnHost(daemon) && daemon.memory_bytes() > 0;
      pair.memory_bytes = limited ? UsableBytes(daemon) : std::numeric_limits<int64_t>::max();
      if (!RunsOnHost(daemon)) pair.accelerator_host = HostOf(daemon.address());
      pair.allowed_modules.assign(daemon.allowed_modules().begin(), daemon.allowed_modules().end());
    }
  }
  for (const auto& [id, active] : active_) {
    for (const auto& name : active.growing_to.empty() ? active.plan.Pairs() : active.growing_to) {
      if (const auto pair = pairs.find(name); pair != pairs.end()) pair->second.busy = true;
    }
  }
  ClusterSnapshot snapshot;
  snapshot.missing_shard = membership_.AwaitedShard();
  snapshot.is_growing = now < last_joined_ + kJoiningTakes;
  for (const auto& [name, pair] : pairs) snapshot.pairs.push_back(pair);
  for (const v1::Job& job : jobs_->InState(v1::JOB_STATE_RUNNING)) {
    if (active_.contains(job.id()) || !MayRun(job.id())) continue;
    snapshot.queue.push_back(Recovering(job, now));
  }
  for (const v1::Job& job : jobs_->InState(v1::JOB_STATE_QUEUED)) {
    if (!MayRun(job.id())) continue;
    // It may have been resumed while its cancelled attempt is still saving a checkpoint.
    snapshot.queue.push_back({job.id(), job.config().parallel().workers(), 0,
                              active_.contains(job.id()), 0, LeastBytesOf(job.id()),
                              ModulesOf(job.config())});
  }
  return snapshot;
}

QueuedJob Coordinator::Recovering(const v1::Job& job, Clock::time_point now) const {
  const Recovery& recovery = recoveries_.at(job.id());
  const v1::ParallelConfig& parallel = job.config().parallel();
  const std::vector<std::string>& pairs = recovery.regrowth().next_pairs();
  const int workers = pairs.empty() ? parallel.workers() : static_cast<int>(pairs.size());
  const int spare = workers - parallel.min_workers();
  return {.id = job.id(),
          .workers = workers,
          .dispensable = pairs.empty() && recovery.AcceptsFewerWorkers(now) ? spare : 0,
          .paused = recovery.IsBackingOff(now),
          .soon_dispensable = spare,
          .memory_bytes = LeastBytesOf(job.id()),
          .modules = ModulesOf(job.config()),
          .recovering = true,
          .only_pairs = pairs};
}

void Coordinator::Wait(const Action& action, const ClusterSnapshot& cluster,
                       Clock::time_point now) {
  const auto recovery = recoveries_.find(action.job_id);
  if (recovery == recoveries_.end()) {
    jobs_->Report(action.job_id, action.waiting_for);
    return;
  }
  // One of the pairs that it was to have has gone.
  if (!recovery->second.IsBackingOff(now)) recovery->second.regrowth().AcceptAnyPairs();
  const v1::Job job = *jobs_->Get(action.job_id);
  const bool equipped = CouldRun(cluster, job.config().parallel().min_workers(),
                                 LeastBytesOf(job.id()), ModulesOf(job.config()));
  if (equipped) recovery->second.NoteEquipped(now);
  if (!equipped && recovery->second.IsOutOfTime(now)) {
    Fail(job.id(),
         absl::StrCat(job.last_fault(), "; gave up after ", limits_.recovery_limit_seconds,
                      " seconds of ", action.waiting_for));
  } else {
    jobs_->Report(job.id(), "recovering: " + action.waiting_for);
  }
}

void Coordinator::Start(const Action& action) {
  const std::string& id = action.job_id;
  JobEvent event = JobEvent::kStart;
  if (const auto recovery = recoveries_.find(id); recovery != recoveries_.end()) {
    event = recovery->second.paused() ? JobEvent::kContinue : JobEvent::kRecover;
  }
  const v1::Job waiting = *jobs_->Get(id);
  const v1::JobConfig config = OnAtMost(waiting.config(), static_cast<int>(action.pairs.size()));
  const int workers = config.parallel().workers();
  absl::StatusOr<JobInputs> inputs = jobs_->Inputs(id);
  const absl::Status ready = inputs.ok() ? NoteGrowth(waiting, workers) : inputs.status();
  const absl::StatusOr<v1::Job> job = ready.ok() ? jobs_->Apply(id, event, workers) : ready;
  if (!job.ok()) {
    Fail(id, job.status().message());
    return;
  }
  if (event == JobEvent::kRecover) metrics_.recoveries.Increment();
  ActiveAttempt& active = active_[id];
  active.is_shrunk = workers < waiting.config().parallel().workers() && !IsInference(config);
  AttemptPlan& plan = active.plan;
  plan.attempt.set_job_id(id);
  plan.attempt.set_number(job->attempt());
  plan.config = config;
  plan.progress = job->progress();
  if (job->has_repartition()) plan.repartition = job->repartition();
  plan.model = std::move(inputs->model);
  plan.encoders = std::move(inputs->encoders);
  plan.choices.assign(job->choices().begin(), job->choices().end());
  plan.warnings.assign(job->warnings().begin(), job->warnings().end());
  plan.classes = job->classes();
  plan.measured = job->speeds();
  if (job->regrowth().count() > 0) plan.decisions.push_back(job->regrowth().decision());
  plan.halt = [this, attempt = plan.attempt] {
    rendezvous_.Set(attempt, kSuspendKey, "").IgnoreError();
  };
  plan.announce_samplers = [this, attempt = plan.attempt] {
    rendezvous_.Set(attempt, kSamplersReadyKey, "").IgnoreError();
  };
  plan.record_steps = [log = StepLogOf(id)](const auto& steps) { log->Add(steps); };
  if (event == JobEvent::kContinue && job->has_speeds()) {
    plan.halted.emplace().Restart(
        std::chrono::duration<double>(Clock::now() - recoveries_.at(id).since()).count());
  }
  plan.recoveries = job->recoveries();
  plan.dataset_created_unix_ms = job->dataset_created_unix_ms();
  plan.store = *membership_.Store();
  PlaceOn(std::span(action.pairs).first(workers), plan);
  rendezvous_.Open(plan.attempt);
  std::erase_if(attempt_threads_, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  attempt_threads_.push_back(
      std::async(std::launch::async, [this, &active] { RunAttempt(active); }));
}

void Coordinator::PlaceOn(std::span<const std::string> pairs, AttemptPlan& plan) const {
  const std::vector<v1::Daemon> daemons = membership_.List();
  for (const std::string& pair : pairs) {
    for (const v1::Daemon& daemon : daemons) {
      if (daemon.pair() != pair) continue;
      if (daemon.role() == v1::ROLE_WORKER) plan.workers.push_back(daemon);
      if (daemon.role() == v1::ROLE_SAMPLER) plan.samplers.push_back(daemon);
    }
  }
}

absl::Status Coordinator::FitToWorkers(ActiveAttempt& active) {
  AttemptPlan& plan = active.plan;
  const std::string& id = plan.attempt.job_id();
  absl::StatusOr<v1::Dataset> dataset = cluster_.GetDataset(plan.store, plan.config.dataset());
  // A dead store's lease would otherwise last for several more attempts.
  if (absl::IsUnavailable(dataset.status())) active.monitor.Report(plan.store, dataset.status());
  CLEAVE_RETURN_IF_ERROR(dataset.status());
  if (plan.encoders) *dataset->mutable_encoders() = *plan.encoders;
  if (IsInference(plan.config)) dataset = WithOutputs(*dataset, plan.classes);
  for (const std::vector<v1::Daemon>& workers : WorkersToMeasure(plan)) {
    CLEAVE_RETURN_IF_ERROR(SettleInterconnect(active, workers));
  }

  std::unique_lock lock(mutex_);
  if (active.is_shrunk) active.dataset = *dataset;
  const std::vector<v1::Daemon> offered = plan.workers;
  if (Adapts(plan)) ShareOut(plan, *dataset);
  if (plan.workers.size() < offered.size()) {
    DeclineOthers(plan, offered);
    // Other jobs may have those that were left out.
    Reconcile();
    CLEAVE_RETURN_IF_ERROR(jobs_->Note(
        id, [&](v1::Job& job) { job.set_active_workers(plan.config.parallel().workers()); }));
  }
  const absl::StatusOr<v1::JobConfig> limited = LimitToWorkers(plan, *dataset);
  if (!limited.ok()) {
    // Its need was unknown if it was queued before a restart, or before any worker had registered.
    const v1::JobConfig asked = jobs_->Get(id)->config();
    const int64_t least = LeastBudget(CompileJob(asked, *dataset), plan.PairBudget().shared);
    const bool could_run =
        plan.progress.step() > 0 ||
        CouldRun(Snapshot(Clock::now()), asked.parallel().workers(), least, ModulesOf(asked));
    const auto is_small = [&](const v1::Daemon& worker) { return UsableBytes(worker) < least; };
    if (!could_run || std::ranges::none_of(plan.workers, is_small)) return limited.status();
    requested_[id] = least;
    return absl::UnavailableError("it was given a worker with too little memory");
  }
  plan.config = *limited;
  const double learned = JobShape(CompileJob(plan.config, *dataset)).learned_floats;
  active.saving_embeddings =
      std::chrono::seconds(std::llround(learned / kEmbeddingsSavedPerSecond));
  active.claims = ClaimsOf(plan, *dataset);
  active.claim_number = ++claims_made_;
  while (const std::optional<std::string> other =
             InTheWayOf(active, active.claims, active.claim_number)) {
    jobs_->Report(id, "waiting for the memory that " + *other + " holds");
    changed_.wait_for(lock, kTick);
    CLEAVE_RETURN_IF_ERROR(active.monitor.Await(0));
    if (const auto recovery = recoveries_.find(id); recovery != recoveries_.end()) {
      recovery->second.regrowth().LeaveOutOfStartup(Clock::now());
    }
  }
  return absl::OkStatus();
}

std::optional<std::string> Coordinator::InTheWayOf(const ActiveAttempt& active,
                                                   const HostClaims& claims,
                                                   int64_t claim_number) const {
  for (auto [host, claim] : claims) {
    for (const auto& [id, other] : active_) {
      if (&other == &active) continue;
      const auto earlier = other.claims.find(host);
      if (other.claim_number >= claim_number || earlier == other.claims.end()) continue;
      claim.bytes += earlier->second.bytes;
      if (claim.bytes > std::max(claim.usable, earlier->second.usable)) return id;
    }
  }
  return std::nullopt;
}

void Coordinator::RunAttempt(ActiveAttempt& active) {
  const std::string id = active.plan.attempt.job_id();
  const v1::Daemon store = active.plan.store;
  const auto report = [&](const std::string& activity, const v1::Progress* progress) {
    if (progress != nullptr) active.has_begun = true;
    if (progress != nullptr && progress->step() > progress->resumed_step())
      active.has_stepped = true;
    jobs_->Report(id, activity, progress);
  };
  const absl::Status fitted = FitToWorkers(active);
  const absl::StatusOr<Ending> ending =
      fitted.ok() ? cluster_.Run(active.plan, active.monitor, report) : fitted;
  std::unique_lock lock(mutex_);
  const bool succeeded = Finish(active, ending);
  active_.erase(id);
  Reconcile();
  lock.unlock();
  if (!succeeded) return;
  // The checkpoint goes only after the job is marked as succeeded. Otherwise a crash in between
  // would have it start over.
  const std::shared_lock no_backup(deletion_mutex_);
  const absl::Status dropped = jobs_->DropModelBlocks(id);
  LOG_IF(WARNING, !dropped.ok()) << "the model that " << id
                                 << " was given stays until the job is deleted: " << dropped;
  const absl::Status deleted = cluster_.DeleteCheckpoint(store, id);
  LOG_IF(WARNING, !deleted.ok()) << "the checkpoint of " << id
                                 << " stays until the job is deleted: " << deleted;
}

void Coordinator::Suspend(ActiveAttempt& active, const std::string& why) {
  if (active.suspension.empty()) active.suspension = why;
  const std::chrono::seconds wait(limits_.checkpoint_wait_seconds);
  active.stop_at = std::min(active.stop_at, Clock::now() + wait);
  // Inference stores its parts as it goes, and has no checkpoint to wait for.
  bool has_state = active.has_stepped && !IsInference(active.plan.config);
  // Nor is a cancelled job's last evaluation worth waiting for, since a checkpoint precedes it.
  if (const auto job = jobs_->Get(active.plan.attempt.job_id()); job.ok() && active.cancelled) {
    const int64_t saved = job->progress().checkpoint_step();
    if (saved > 0 && saved == job->progress().total_steps()) has_state = false;
  }
  if (has_state && rendezvous_.Set(active.plan.attempt, kSuspendKey, "").ok()) return;
  active.monitor.Stop(absl::CancelledError(why));
}

bool Coordinator::Finish(const ActiveAttempt& active, const absl::StatusOr<Ending>& ending) {
  absl::Status outcome = ending.status();
  const std::string& id = active.plan.attempt.job_id();
  rendezvous_.Close(active.plan.attempt);
  // A dead daemon's lease would last long enough to be given the next attempt. One that is alive
  // after all registers again within a second.
  for (const std::string& instance : active.monitor.Unreachable()) {
    if (!active.has_stepped && quarantine_.Miss(instance, Clock::now())) {
      LOG(WARNING) << outcome.message()
                   << "; it renews its lease, so check its --advertise and its certificate";
    }
    for (const v1::Role role : {v1::ROLE_STORE, v1::ROLE_SAMPLER, v1::ROLE_WORKER}) {
      if (const auto lost = membership_.Release(instance, role))
        OnDaemonLost(*lost, "is unavailable");
    }
  }
  if (active.cancelled) return false;
  if (outcome.ok() && ending->suspended && !active.suspension.empty()) {
    outcome = absl::CancelledError(active.suspension);
  }
  if (outcome.ok() && (ending->repartition || ending->suspended)) {
    outcome = jobs_->Note(id, [&](v1::Job& job) {
      if (ending->repartition) *job.mutable_repartition() = *ending->repartition;
      if (ending->speeds) *job.mutable_speeds() = *ending->speeds;
      job.clear_worker_deaths();  // It has a new checkpoint.
    });
    if (outcome.ok()) {
      Recovery& recovery = recoveries_.emplace(id, limits_).first->second;
      recovery.Pause(Clock::now());
      if (!active.growing_to.empty()) {
        recovery.regrowth().Grow(Clock::now(), active.plan.Pairs(), active.growing_to);
      }
      return false;
    }
  }
  if (outcome.ok()) outcome = jobs_->Apply(id, JobEvent::kSucceed).status();
  if (outcome.ok()) {
    recoveries_.erase(id);
    return true;
  }
  // The new workers may be what it fails on, so a job that has just grown retries after any error.
  const bool falls_back = active.suspension.empty() && FallsBack(id);
  if (!falls_back && !IsFault(outcome)) {
    Fail(id, outcome.message());
    return false;
  }
  Recovery& recovery = recoveries_.emplace(id, limits_).first->second;
  jobs_->NoteFault(id, active.suspension.empty() ? outcome.message() : active.suspension);
  if (!active.suspension.empty()) {
    recovery.Interrupt(Clock::now());
  } else if (SurvivesWorkerDeath(active, outcome.message()) &&
             !recovery.Fault(Clock::now(), jobs_->Get(id)->progress().checkpoint_step())) {
    Fail(id, absl::StrCat(outcome.message(), "; gave up after ", limits_.max_retries,
                          " retries without a new checkpoint"));
  }
  return false;
}

bool Coordinator::SurvivesWorkerDeath(const ActiveAttempt& active, std::string_view fault) {
  const std::string& id = active.plan.attempt.job_id();
  int64_t deaths = 0;
  // Saved, so that a job cannot go on killing workers across the coordinator's restarts.
  const auto count = [&](v1::Job& job) {
    const v1::Progress& progress = job.progress();
    const bool advanced = active.has_begun && progress.checkpoint_step() > progress.resumed_step();
    deaths =
        (advanced ? 0 : job.worker_deaths()) + (active.has_begun && active.lost_worker ? 1 : 0);
    job.set_worker_deaths(deaths);
  };
  jobs_->Note(id, count).IgnoreError();
  if (deaths < std::max(kMostWorkerDeaths, (limits_.max_retries + 1) / 2)) return true;
  Fail(id, absl::StrCat(fault, "; this job has lost a worker ", deaths,
                        " times without a new checkpoint, and may be what kills them. If they run "
                        "out of memory, give it a lower resources.memory"));
  return false;
}

void Coordinator::Fail(const std::string& job_id, std::string_view error) {
  metrics_.failures.Increment();
  jobs_->Fail(job_id, error);
  recoveries_.erase(job_id);
}

void Coordinator::OnDaemonLost(const v1::Daemon& daemon, std::string_view how) {
  const std::string message = absl::StrCat(NameAndAddress(daemon), " ", how);
  LOG(INFO) << "lost a " << RoleName(daemon.role()) << ": " << message;
  for (auto& [id, active] : active_) {
    if (!active.plan.Uses(daemon.instance())) continue;
    if (daemon.role() != v1::ROLE_STORE && how != kShutDown) active.lost_worker = true;
    active.monitor.Stop(absl::CancelledError(message));
  }
}

void Coordinator::UpdateMetrics() {
  for (const v1::JobState state :
       {v1::JOB_STATE_QUEUED, v1::JOB_STATE_RUNNING, v1::JOB_STATE_SUCCEEDED, v1::JOB_STATE_FAILED,
        v1::JOB_STATE_CANCELLED}) {
    metrics_.jobs.Add({{"state", StateName(state)}}).Set(jobs_->Count(state));
  }
  metrics_.daemons.Add({{"role", "serving"}})
      .Set(std::ranges::count_if(membership_.List(), &v1::Daemon::serve_only));
  const std::vector<v1::Daemon> daemons = membership_.ForJobs();
  for (const v1::Role role : {v1::ROLE_STORE, v1::ROLE_SAMPLER, v1::ROLE_WORKER}) {
    metrics_.daemons.Add({{"role", RoleName(role)}})
        .Set(std::ranges::count(daemons, role, &v1::Daemon::role));
  }
  metrics_.store_ready.Set(membership_.MissingShard() ? 0 : 1);
  metrics_.recovering.Set(std::ranges::count_if(
      recoveries_, [this](const auto& entry) { return !active_.contains(entry.first); }));
  const std::vector<v1::Job> queued = jobs_->InState(v1::JOB_STATE_QUEUED);
  const int64_t waited_ms =
      queued.empty() ? 0 : absl::ToUnixMillis(absl::Now()) - queued.front().turn();
  metrics_.queue_wait.Set(std::max(0.0, waited_ms / 1000.0));
}

void Coordinator::KeepTime(const std::stop_token& stop) {
  const std::string how = absl::StrCat("has been silent for ", kLeaseDuration.count(), " seconds");
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const Clock::time_point due = Clock::now() + kTick;
    changed_.wait_until(lock, stop, due, [] { return false; });
    const Clock::time_point now = Clock::now();
    // If this process was suspended or stalled, the silence is its own fault.
    if (now - due > kStalledAfter) membership_.RenewAll(now);
    for (const v1::Daemon& daemon : membership_.Expire(now)) OnDaemonLost(daemon, how);
    for (auto& [id, active] : active_) {
      if (now >= active.stop_at) active.monitor.Stop(absl::CancelledError(active.suspension));
    }
    Reconcile();
  }
}

}  // namespace cleave
