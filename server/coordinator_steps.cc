// How the coordinator serves jobs' training steps: from a log in memory until a job ends, and then
// from what its workers left in the store.

#include "common/job/job_config.h"
#include "common/status.h"
#include "server/coordinator.h"

namespace cleave {
namespace {

// Sends the log's steps until it is closed, and advances `sent` past them.
absl::Status SendLog(const StepLog& log, int64_t& sent, const Abandoned& abandoned,
                     const Coordinator::StepSink& send) {
  while (true) {
    CLEAVE_ASSIGN_OR_RETURN(const v1::WatchStepsResponse next, log.Await(sent, abandoned));
    if (next.steps().empty()) return absl::OkStatus();
    if (!send(next)) return absl::CancelledError("the watch was cancelled");
    sent += next.steps_size();
  }
}

// A reader that has kept up does not need the store, whose loss may be why the job failed.
bool MayHaveStoredMore(const v1::Job& ended, int64_t sent) {
  if (IsInference(ended.config()) || ended.attempt() == 0) return false;
  if (ended.state() == v1::JOB_STATE_SUCCEEDED) return sent < ended.progress().step();
  return sent == 0 || sent < ended.progress().checkpoint_step();
}

}  // namespace

absl::Status Coordinator::WatchSteps(const v1::WatchStepsRequest& request,
                                     const Abandoned& abandoned, const StepSink& send) {
  const std::string& id = request.job_id();
  int64_t sent = request.after();
  if (sent < 0) return BadInput("after is ", sent, "; it must be at least 0");
  const auto live_log = [&]() -> std::shared_ptr<const StepLog> {
    const std::lock_guard lock(mutex_);
    return MayStep(id) ? StepLogOf(id) : nullptr;
  };
  // A job that is resumed has a new log.
  while (const std::shared_ptr<const StepLog> log = live_log()) {
    CLEAVE_RETURN_IF_ERROR(SendLog(*log, sent, abandoned, send));
  }
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job ended, jobs_->Get(id));
  if (!MayHaveStoredMore(ended, sent)) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, AwaitStore(abandoned));
  StepLog stored;
  CLEAVE_ASSIGN_OR_RETURN(const auto steps, cluster_.ReadSteps(store, ended));
  stored.Add(steps);
  stored.Close();
  return SendLog(stored, sent, abandoned, send);
}

bool Coordinator::MayStep(const std::string& job_id) const {
  if (active_.contains(job_id)) return true;
  const absl::StatusOr<v1::Job> job = jobs_->Get(job_id);
  return job.ok() && !IsFinal(job->state());
}

std::shared_ptr<StepLog> Coordinator::StepLogOf(const std::string& job_id) {
  std::shared_ptr<StepLog>& log = step_logs_[job_id];
  if (log == nullptr) log = std::make_shared<StepLog>();
  return log;
}

void Coordinator::CloseStepLogs() {
  std::erase_if(step_logs_, [this](const auto& entry) {
    if (MayStep(entry.first)) return false;
    entry.second->Close();
    return true;
  });
}

}  // namespace cleave
