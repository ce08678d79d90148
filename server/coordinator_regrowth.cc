// How the coordinator gives workers back to a job that went on without them.

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "common/job/planning/resizing.h"
#include "common/rpc/attempt_calls.h"
#include "server/coordinator.h"

namespace cleave {

void Coordinator::GrowJobs(Clock::time_point now) {
  std::vector<ShrunkJob> shrunk;
  for (const v1::Job& job : jobs_->InState(v1::JOB_STATE_RUNNING)) {
    const auto found = active_.find(job.id());
    if (found == active_.end() || !found->second.MayGrow()) continue;
    const AttemptPlan& plan = found->second.plan;
    Regrowth& regrowth = recoveries_.at(job.id()).regrowth();
    regrowth.Observe(now, job.progress());
    ShrunkJob own{.id = job.id(),
                  .pairs = plan.Pairs(),
                  .sizes = regrowth.SizesThatPay(job, static_cast<int>(plan.workers.size())),
                  .steady_seconds = regrowth.WaitSeconds(job.regrowth()),
                  .memory_bytes = LeastBytesOf(job.id()),
                  .modules = ModulesOf(job.config())};
    if (own.sizes.empty()) continue;
    for (const v1::Daemon& daemon : membership_.ForJobs()) {
      if (regrowth.Declines(daemon.instance())) own.declined.push_back(daemon.pair());
    }
    shrunk.push_back(std::move(own));
  }
  if (shrunk.empty()) return;
  for (Action& action : Regrow(Snapshot(now), shrunk)) {
    ActiveAttempt& active = active_.at(action.job_id);
    if (!CouldMove(active, action.pairs)) continue;
    // No deadline cuts this short, as one does a shutdown: that would lose the steps since the last
    // checkpoint. The job goes on training until its workers have heard.
    if (!rendezvous_.Set(active.plan.attempt, kSuspendKey, "").ok()) continue;
    LOG(INFO) << action.job_id << " will checkpoint, to go on with " << action.pairs.size()
              << " workers";
    active.growing_to = std::move(action.pairs);
  }
}

bool Coordinator::CouldMove(const ActiveAttempt& active, const std::vector<std::string>& pairs) {
  const std::string& id = active.plan.attempt.job_id();
  AttemptPlan plan;
  plan.config = OnAtMost(jobs_->Get(id)->config(), static_cast<int>(pairs.size()));
  PlaceOn(pairs, plan);
  // One of the pairs that it has may have just gone.
  if (plan.workers.size() < pairs.size() || plan.samplers.size() < pairs.size()) return false;
  const absl::StatusOr<v1::JobConfig> limited = LimitToWorkers(plan, active.dataset);
  if (limited.ok()) plan.config = *limited;
  if (limited.ok() && plan.SharedAssignment(active.dataset).ok()) {
    return !InTheWayOf(active, ClaimsOf(plan, active.dataset), claims_made_ + 1);
  }
  DeclineOthers(active.plan, plan.workers);
  return false;
}

void Coordinator::DeclineOthers(const AttemptPlan& plan, std::span<const v1::Daemon> workers) {
  const auto recovery = recoveries_.find(plan.attempt.job_id());
  if (recovery == recoveries_.end()) return;
  for (const v1::Daemon& worker : workers) {
    if (!plan.Uses(worker.instance())) recovery->second.regrowth().Decline(worker.instance());
  }
}

absl::Status Coordinator::NoteGrowth(const v1::Job& job, int workers) {
  const auto recovery = recoveries_.find(job.id());
  if (recovery == recoveries_.end() || !recovery->second.regrowth().BeginAttempt(Clock::now()) ||
      workers <= job.active_workers()) {
    return absl::OkStatus();
  }
  const std::string decision = absl::StrCat("grew back from ", job.active_workers(), " to ",
                                            workers, " workers at step ", job.progress().step());
  return jobs_->Note(job.id(), [&](v1::Job& own) {
    own.mutable_regrowth()->set_count(own.regrowth().count() + 1);
    own.mutable_regrowth()->set_decision(decision);
  });
}

bool Coordinator::FallsBack(const std::string& job_id) {
  const auto recovery = recoveries_.find(job_id);
  // The coordinator's shutdown and the store's death say nothing about the new workers.
  if (recovery == recoveries_.end() || stopping_ || membership_.AwaitedShard()) return false;
  v1::Regrowth record = jobs_->Get(job_id)->regrowth();
  const int32_t setbacks = record.setbacks();
  const bool falls_back = recovery->second.regrowth().FallBack(Clock::now(), record);
  if (record.setbacks() != setbacks) {
    jobs_->Note(job_id, [&](v1::Job& job) { *job.mutable_regrowth() = record; }).IgnoreError();
  }
  return falls_back;
}

}  // namespace cleave
