// When the coordinator has an attempt's workers measure their interconnect.

#include <algorithm>

#include "common/status.h"
#include "server/coordinator.h"
#include "server/daemon_device.h"

namespace cleave {

absl::Status Coordinator::SettleInterconnect(ActiveAttempt& active,
                                             std::span<const v1::Daemon> workers) {
  const std::string& id = active.plan.attempt.job_id();
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job job, jobs_->Get(id));
  auto saved = job.interconnects();
  const auto found = std::ranges::find(saved, CanUseNccl(workers), &v1::Interconnect::nccl);
  v1::Interconnect& interconnect = found != saved.end() ? *found : *saved.Add();
  if (!IsOfWorkers(interconnect, workers)) {
    interconnect = UpdateInterconnect(interconnect, workers, RecallOrMeasure(active, workers));
    // A measurement that was cut short says nothing of the workers.
    CLEAVE_RETURN_IF_ERROR(active.monitor.Await(0));
    CLEAVE_RETURN_IF_ERROR(
        jobs_->Note(id, [&](v1::Job& noted) { *noted.mutable_interconnects() = saved; }));
  }
  active.plan.interconnects.push_back(interconnect);
  active.plan.decisions.push_back(DescribeInterconnect(interconnect));
  return absl::OkStatus();
}

absl::StatusOr<ExchangeRates> Coordinator::RecallOrMeasure(ActiveAttempt& active,
                                                           std::span<const v1::Daemon> workers) {
  const std::string& id = active.plan.attempt.job_id();
  std::unique_lock lock(mutex_);
  if (const std::optional<ExchangeRates> known = interconnects_.Find(workers)) return *known;
  // If measuring is what kills its workers, the job must not spend all its retries on that.
  const auto recovery = recoveries_.find(id);
  if (recovery != recoveries_.end() && recovery->second.KeepsFailing()) {
    return absl::FailedPreconditionError("the last attempts failed");
  }
  jobs_->Report(id, "measuring the interconnect");
  lock.unlock();
  const auto has_ended = [&] { return !active.monitor.Await(0).ok(); };
  CLEAVE_ASSIGN_OR_RETURN(const ExchangeRates measured,
                          cluster_.MeasureInterconnect(active.plan.attempt, workers, has_ended));
  lock.lock();
  CLEAVE_RETURN_IF_ERROR(interconnects_.Add(workers, measured));
  return measured;
}

}  // namespace cleave
