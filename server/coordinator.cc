// What clients and daemons ask of the coordinator. coordinator_attempts.cc runs the jobs, and
// coordinator_upkeep.cc frees and copies what is stored.

#include "server/coordinator.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_join.h"
#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/outputs.h"
#include "common/job/planning/inheritance.h"
#include "common/job/planning/layout_choice.h"
#include "common/job/validation/complete_config.h"
#include "common/job/validation/dataset_fit.h"
#include "common/status.h"
#include "server/daemon_device.h"

namespace cleave {
namespace {

constexpr std::chrono::seconds kStoreWait{10};
constexpr size_t kMaxRequestIdBytes = 200;

absl::StatusOr<v1::Job> IfSameJob(const JobTable& jobs, const v1::Job& earlier,
                                  const ModelRun& run) {
  CLEAVE_ASSIGN_OR_RETURN(const JobInputs inputs, jobs.Inputs(earlier.id()));
  if (run.config.SerializeAsString() == earlier.config().SerializeAsString() &&
      run.model.weights.SameBytesAs(inputs.model)) {
    return earlier;
  }
  return BadInput("the request id has been used for another job, ", earlier.id());
}

v1::Job JobOf(const ModelRun& run, const v1::Dataset& dataset) {
  v1::Job job;
  *job.mutable_config() = run.config;
  const JobPlan plan = CompileJob(run.config, dataset);
  if (plan.infers()) *job.mutable_classes() = run.model.classes;
  job.set_dataset_created_unix_ms(dataset.created_unix_ms());
  job.mutable_progress()->set_total_steps(
      plan.infers() ? PredictedVertices(job.classes(), dataset).size() : plan.training.steps);
  job.mutable_choices()->Assign(run.choices.begin(), run.choices.end());
  job.mutable_warnings()->Assign(run.warnings.begin(), run.warnings.end());
  return job;
}

// Refuses modules if some of these daemons are workers, and none of those allows them all.
absl::Status CheckSomeWorkerAllows(std::vector<v1::Daemon> workers,
                                   const std::vector<std::string>& modules) {
  std::erase_if(workers, [](const v1::Daemon& own) { return own.role() != v1::ROLE_WORKER; });
  const auto allows = [&](const v1::Daemon& own) {
    return AllowsAll(own.allowed_modules(), modules);
  };
  if (workers.empty() || std::ranges::any_of(workers, allows)) return absl::OkStatus();
  return BadInput(
      "no registered worker allows ", absl::StrJoin(modules, " together with "),
      "; a worker's owner can, with --allow-module. 'cleave workers' lists what each allows");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Open(const std::filesystem::path& folder,
                                                               Cluster& cluster,
                                                               prometheus::Registry& metrics,
                                                               const QueueLimits& limits) {
  CLEAVE_ASSIGN_OR_RETURN(auto job_store, JobStore::Open(folder));
  CLEAVE_ASSIGN_OR_RETURN(auto jobs, JobTable::Open(*job_store));
  return absl::WrapUnique(
      new Coordinator(std::move(job_store), std::move(jobs), cluster, metrics, limits));
}

Coordinator::Coordinator(std::unique_ptr<JobStore> job_store, std::unique_ptr<JobTable> jobs,
                         Cluster& cluster, prometheus::Registry& metrics, const QueueLimits& limits)
    : job_store_(std::move(job_store)),
      jobs_(std::move(jobs)),
      cluster_(cluster),
      limits_(limits),
      metrics_(metrics) {
  const std::lock_guard lock(mutex_);
  // The command that waited for such a job was killed. It goes on only if someone asks again.
  for (const v1::JobState state : {v1::JOB_STATE_QUEUED, v1::JOB_STATE_RUNNING}) {
    for (const v1::Job& job : jobs_->InState(state)) {
      if (!job.request_id().starts_with(kPrivateMark)) continue;
      jobs_->Apply(job.id(), JobEvent::kCancel).IgnoreError();
    }
  }
  for (const v1::Job& job : jobs_->InState(v1::JOB_STATE_RUNNING)) {
    if (!MayRun(job.id())) continue;
    jobs_->NoteFault(job.id(), "the coordinator was restarted");
    recoveries_.emplace(job.id(), limits_).first->second.Interrupt(Clock::now());
  }
  Reconcile();
  clock_thread_ = std::jthread([this](const std::stop_token& stop) { KeepTime(stop); });
}

Coordinator::~Coordinator() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  for (auto& [id, active] : active_) {
    active.has_stepped = false;
    Suspend(active, "the coordinator shut down");
  }
  changed_.wait(lock, [&] { return active_.empty(); });
}

void Coordinator::Drain() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  for (auto& [id, active] : active_) Suspend(active, "the coordinator shut down");
  changed_.wait(lock, [&] { return active_.empty(); });
}

absl::StatusOr<ModelRun> Coordinator::Resolve(const v1::SubmitJobRequest& request, JobModel weights,
                                              const Abandoned& abandoned) {
  CLEAVE_RETURN_IF_ERROR(weights.Append(request.model()));
  const v1::JobConfig& config = request.config();
  const bool names_job = config.train().has_init_from() && weights.empty();
  const std::string id = names_job ? config.train().init_from() : request.model_job_id();
  if (id.empty() && !names_job)
    return ModelRun::Of(config, {std::move(weights), request.classes()});
  if (!names_job && (!IsInference(config) || !weights.empty())) {
    return BadInput("model_job_id is only for a job with 'infer', in place of model");
  }
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job trained, jobs_->Get(id));
  if (trained.state() != v1::JOB_STATE_SUCCEEDED) {
    return BadInput("job ", trained.id(), " has no model: it is ", StateName(trained.state()));
  }
  CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, AwaitStore(abandoned));
  CLEAVE_ASSIGN_OR_RETURN(TrainedModel model,
                          cluster_.ReadModel(store, trained.id(), std::move(weights), abandoned));
  const auto inherit = IsInference(config) ? InheritModel : InheritShapes;
  return ModelRun::Of(inherit(trained.config(), config), std::move(model));
}

absl::StatusOr<v1::Job> Coordinator::Submit(const v1::SubmitJobRequest& request, JobModel uploaded,
                                            const Abandoned& abandoned) {
  CLEAVE_ASSIGN_OR_RETURN(ModelRun run, Resolve(request, std::move(uploaded), abandoned));
  if (request.request_id().size() > kMaxRequestIdBytes) {
    return BadInput("the request id is longer than ", kMaxRequestIdBytes, " bytes");
  }
  std::string request_id = request.request_id();
  if (limits_.is_private) {
    request_id = absl::StrCat(kPrivateMark, request_id.empty() ? NewJobId() : request_id);
  }
  // A repeated request means the version that it first got, which its choices depend on.
  v1::DatasetRef wanted = run.config.dataset();
  if (const auto earlier = jobs_->FindRequest(request_id);
      earlier && wanted.version() == 0 && wanted.name() == earlier->config().dataset().name()) {
    wanted.set_version(earlier->config().dataset().version());
  }

  CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, AwaitStore(abandoned));
  const std::shared_lock no_deletion(deletion_mutex_);
  CLEAVE_ASSIGN_OR_RETURN(v1::Dataset stored, GetLastingDataset(store, wanted, abandoned));
  const auto survey =
      [&](const v1::SurveyDatasetRequest& question) -> absl::StatusOr<v1::SurveyDatasetResponse> {
    CLEAVE_RETURN_IF_ERROR(AwaitStore(abandoned, Shards::kEnoughForJobs).status());
    return cluster_.SurveyDataset(store, question);
  };
  CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset, run.FitTo(std::move(stored), survey));
  v1::Job job = JobOf(run, dataset);
  job.set_request_id(request_id);
  // A client that has gone might never learn the job's id.
  if (abandoned()) return absl::CancelledError("the submission was cancelled");

  const std::lock_guard lock(mutex_);
  const absl::Status allowed = CheckSomeWorkerAllows(membership_.ForJobs(), ModulesOf(run.config));
  if (request.dry_run()) return allowed.ok() ? absl::StatusOr<v1::Job>(job) : allowed;
  if (const auto earlier = jobs_->FindRequest(request_id)) return IfSameJob(*jobs_, *earlier, run);
  CLEAVE_RETURN_IF_ERROR(allowed);
  CLEAVE_ASSIGN_OR_RETURN(const int64_t least_bytes, CheckWorkersHaveRoom(run.config, dataset));
  CLEAVE_RETURN_IF_ERROR(CheckQueueHasRoom());
  CLEAVE_ASSIGN_OR_RETURN(job, jobs_->Add(std::move(job), {run.model.weights, dataset.encoders()}));
  requested_[job.id()] = least_bytes;
  Reconcile();
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job scheduled, jobs_->Get(job.id()));
  return scheduled.state() == v1::JOB_STATE_QUEUED ? scheduled : job;
}

absl::StatusOr<v1::Job> Coordinator::Cancel(const std::string& job_id) {
  std::unique_lock lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(v1::Job job, jobs_->Apply(job_id, JobEvent::kCancel));
  recoveries_.erase(job_id);
  if (const auto active = active_.find(job_id); active != active_.end()) {
    active->second.cancelled = true;
    Suspend(active->second, "the job was cancelled");
    if (!stopping_) active->second.stop_at += active->second.saving_embeddings;
  }
  Reconcile();
  lock.unlock();
  // A private coordinator is about to be killed.
  return limits_.is_private ? AwaitCheckpoint(job_id, [] { return false; }) : job;
}

absl::StatusOr<v1::Job> Coordinator::AwaitCheckpoint(const std::string& job_id,
                                                     const Abandoned& abandoned) {
  std::unique_lock lock(mutex_);
  WaitUntil(changed_, lock, Clock::time_point::max(), abandoned, [&] {
    const auto active = active_.find(job_id);
    return active == active_.end() || !active->second.cancelled;
  });
  return jobs_->Get(job_id);
}

absl::StatusOr<v1::Job> Coordinator::Resume(const std::string& job_id, const Abandoned& abandoned) {
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job ended, jobs_->Get(job_id));
  CLEAVE_RETURN_IF_ERROR(Advance(ended, JobEvent::kResume, 0).status());
  CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, AwaitStore(abandoned));
  const std::shared_lock no_deletion(deletion_mutex_);
  const absl::StatusOr<v1::Dataset> dataset = cluster_.GetDataset(store, ended.config().dataset());
  if (!absl::IsNotFound(dataset.status())) CLEAVE_RETURN_IF_ERROR(dataset.status());
  if (!dataset.ok() || dataset->created_unix_ms() != ended.dataset_created_unix_ms()) {
    return absl::FailedPreconditionError("the dataset of " + job_id + " has been deleted");
  }
  const std::lock_guard lock(mutex_);
  CLEAVE_RETURN_IF_ERROR(CheckQueueHasRoom());
  if (!limits_.is_private && ended.request_id().starts_with(kPrivateMark)) {
    CLEAVE_RETURN_IF_ERROR(jobs_->Note(job_id, [](v1::Job& job) { job.clear_request_id(); }));
  }
  CLEAVE_ASSIGN_OR_RETURN(v1::Job job, jobs_->Apply(job_id, JobEvent::kResume));
  requested_.try_emplace(job_id, 0);
  Reconcile();
  return job;
}

absl::StatusOr<Coordinator::LayoutPlan> Coordinator::PlanLayout(v1::MakeLayoutRequest wanted,
                                                                const Abandoned& abandoned) {
  v1::JobConfig& config = *wanted.mutable_config();
  CLEAVE_ASSIGN_OR_RETURN(config, CompleteJobConfig(config));
  CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, AwaitStore(abandoned, Shards::kEnoughForJobs));
  CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset, cluster_.GetDataset(store, config.dataset()));
  *config.mutable_dataset() = dataset.ref();
  CLEAVE_RETURN_IF_ERROR(CheckLayoutRequest(wanted, dataset));
  LayoutPlan plan;
  CLEAVE_ASSIGN_OR_RETURN(plan.sampler, AwaitSampler(abandoned));
  if (const int64_t usable = UsableBytes(plan.sampler); MemoryBudget(config) == 0 &&
                                                        RunsOnHost(plan.sampler) && usable > 0 &&
                                                        LayoutBytes(config, dataset) > usable) {
    config.mutable_resources()->set_memory(FormatByteSize(usable));
  }
  if (const std::vector<std::string> changes = FitLayoutToBudget(config, dataset).decisions;
      !changes.empty()) {
    return BadInput(config.resources().memory(), " allows only the ", changes.front());
  }
  *plan.request.mutable_layout() = std::move(wanted);
  *plan.request.mutable_dataset() = dataset;
  *plan.request.mutable_store() = ToPeer(store);
  plan.request.set_measure(true);
  return plan;
}

absl::StatusOr<v1::Daemon> Coordinator::AwaitSampler(const Abandoned& abandoned) {
  std::unique_lock lock(mutex_);
  if (!WaitUntil(changed_, lock, Clock::now() + kStoreWait, abandoned,
                 [this] { return IdlestSampler().has_value(); })) {
    return absl::UnavailableError("no sampler is registered with the coordinator");
  }
  return *IdlestSampler();
}

absl::StatusOr<std::vector<IdlePair>> Coordinator::IdlePairs(
    const std::vector<std::string>& modules) const {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  const std::vector<v1::Daemon> daemons = membership_.List();
  if (!modules.empty()) CLEAVE_RETURN_IF_ERROR(CheckSomeWorkerAllows(daemons, modules));
  const auto is_idle = [&](const v1::Daemon& daemon) {
    const auto uses_it = [&](const auto& entry) {
      return entry.second.plan.Uses(daemon.instance());
    };
    return !daemon.draining() && !quarantine_.Holds(daemon.instance(), now) &&
           std::ranges::none_of(active_, uses_it);
  };
  std::map<std::string_view, const v1::Daemon*> samplers;  // By pair. They are listed first.
  std::vector<IdlePair> pairs;
  for (const v1::Daemon& daemon : daemons) {
    if (daemon.role() == v1::ROLE_STORE || !is_idle(daemon)) continue;
    if (daemon.role() == v1::ROLE_SAMPLER) {
      samplers[daemon.pair()] = &daemon;
    } else if (samplers.contains(daemon.pair()) && AllowsAll(daemon.allowed_modules(), modules)) {
      const v1::Daemon& sampler = *samplers[daemon.pair()];
      pairs.push_back({daemon, sampler,
                       membership_.IsSilent(daemon, now) || membership_.IsSilent(sampler, now)});
    }
  }
  return pairs;
}

std::optional<v1::Daemon> Coordinator::IdlestSampler() const {
  std::optional<v1::Daemon> chosen;
  for (const v1::Daemon& daemon : membership_.ForJobs()) {
    if (daemon.role() != v1::ROLE_SAMPLER || daemon.draining()) continue;
    const auto uses_it = [&](const auto& entry) {
      return entry.second.plan.Uses(daemon.instance());
    };
    if (std::ranges::none_of(active_, uses_it)) return daemon;
    chosen = daemon;
  }
  return chosen;
}

absl::Status Coordinator::CheckQueueHasRoom() const {
  if (jobs_->Count(v1::JOB_STATE_QUEUED) < limits_.max_queued) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the queue is full: it takes ",
                                                   limits_.max_queued,
                                                   " jobs (the coordinator's --max-queued)"));
}

absl::StatusOr<int64_t> Coordinator::CheckWorkersHaveRoom(const v1::JobConfig& config,
                                                          const v1::Dataset& dataset) const {
  AttemptPlan best;
  best.config = config;
  std::map<std::string, v1::Daemon> samplers;
  for (const v1::Daemon& daemon : membership_.ForJobs()) {
    if (daemon.role() == v1::ROLE_SAMPLER) samplers[daemon.pair()] = daemon;
    if (daemon.role() == v1::ROLE_WORKER &&
        AllowsAll(daemon.allowed_modules(), ModulesOf(config))) {
      best.workers.push_back(daemon);
    }
  }
  // With no workers yet, or with a GPU among them, it is checked as it starts.
  if (best.workers.empty() || MemoryBudget(config) > 0 || !AllOnHosts(best.workers)) {
    return 0;
  }
  std::ranges::stable_sort(best.workers, std::greater(), &v1::Daemon::memory_bytes);
  best.workers.resize(std::min<size_t>(best.workers.size(), config.parallel().workers()));
  for (const v1::Daemon& worker : best.workers) best.samplers.push_back(samplers[worker.pair()]);
  CLEAVE_RETURN_IF_ERROR(LimitToWorkers(best, dataset).status());
  return LeastBudget(CompileJob(config, dataset), best.PairBudget().shared);
}

absl::StatusOr<bool> Coordinator::RenewLease(const v1::Daemon& daemon) {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const auto renewal, membership_.Renew(daemon, Clock::now()));
  if (renewal.replaced) OnDaemonLost(*renewal.replaced, "was restarted");
  if (renewal.joined) {
    last_joined_ = Clock::now();
    if (daemon.role() == v1::ROLE_STORE) store_last_joined_ = last_joined_;
    LOG(INFO) << NameAndAddress(daemon) << " registered as a " << RoleName(daemon.role());
    Reconcile();
  }
  bool in_use = false;
  for (auto& [id, active] : active_) {
    if (!active.plan.Uses(daemon.instance())) continue;
    in_use = true;
    if (daemon.draining()) Suspend(active, NameAndAddress(daemon) + " shut down");
  }
  return in_use;
}

void Coordinator::ReleaseLease(const std::string& instance, v1::Role role) {
  const std::lock_guard lock(mutex_);
  if (const auto daemon = membership_.Release(instance, role)) {
    OnDaemonLost(*daemon, kShutDown);
    Reconcile();
  }
}

std::vector<v1::Daemon> Coordinator::Daemons() const {
  const std::lock_guard lock(mutex_);
  return membership_.List();
}

bool Coordinator::StoreJoinedSince(Clock::time_point time) const {
  const std::lock_guard lock(mutex_);
  return store_last_joined_ >= time;
}

absl::StatusOr<v1::Daemon> Coordinator::AwaitStore(const Abandoned& abandoned, Shards needed) {
  std::unique_lock lock(mutex_);
  const auto ready = [&] {
    if (needed == Shards::kEnoughForJobs) return !membership_.AwaitedShard();
    return needed == Shards::kAll ? !membership_.MissingShard() : membership_.Store().has_value();
  };
  if (WaitUntil(changed_, lock, Clock::now() + kStoreWait, abandoned, ready))
    return *membership_.Store();
  if (membership_.Store()) {
    return absl::UnavailableError(
        absl::StrCat("store shard ", *membership_.MissingShard(), " is not registered"));
  }
  return absl::UnavailableError(
      "no store is registered with the coordinator; start one with 'cleave serve store'");
}

}  // namespace cleave
