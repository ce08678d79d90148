#include "server/balancer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/job/planning/job_shape.h"
#include "server/shares.h"

namespace cleave {
namespace {

constexpr double kFading = 0.9;  // What the earlier sums are multiplied by at each report.
// A relative gain counts only above kLeastGain + kNoise / (the steps that it was measured over).
constexpr double kLeastGain = 0.025;
constexpr double kNoise = 0.4;
constexpr int kDecisionsKept = 16;
// Even shares repeat bit for bit, so they go only once one rank has been kLopsided times as busy as
// another for long enough to cost kLopsidedSeconds. Single reports are noisy, so one that looks
// even subtracts from that time and does not reset it. The time must come from at least
// kLopsidedReports reports, so that one long stall does not pass for a slow worker.
constexpr double kLopsided = 1.8;
constexpr int kLopsidedReports = 5;
constexpr double kLopsidedSeconds = 2;

std::vector<double> WorkOf(const AttemptPlan& plan, int parts) {
  return Divide(plan.speeds.empty() ? std::vector(plan.workers.size(), 1.0) : plan.speeds, parts)
      .work;
}

// A new attempt takes a checkpoint and new process groups. It also loads the parts again, unless
// each worker has the whole graph.
double MovingSeconds(const JobPlan& job) {
  constexpr double kRestartSeconds = 0.5;
  constexpr double kLoadedBytesPerSecond = 3e8;
  if (job.parallel.parts == 1) return kRestartSeconds;
  return kRestartSeconds + JobShape(job).LoadedBytes() / kLoadedBytesPerSecond;
}

}  // namespace

Balancer::Balancer(AttemptPlan plan, const v1::Assignment& assignment)
    : plan_(std::move(plan)),
      dataset_(assignment.dataset()),
      job_(CompileJob(assignment.config(), dataset_)),
      first_step_(assignment.first_step()),
      work_(WorkOf(plan_, assignment.layout().parts())),
      moving_seconds_(MovingSeconds(job_)),
      busy_seconds_(work_.size()) {
  plan_.config = assignment.config();
  plan_.model = {};
}

void Balancer::Note(int rank, const v1::Effort& effort) {
  const std::scoped_lock lock(mutex_);
  if (verdict_) return;
  Round& round = rounds_[effort.steps()];
  round.by_rank.resize(work_.size());
  round.by_rank[rank] = effort;
  if (++round.reported < work_.size()) return;
  // The first steps fault in their buffers, so they only set the starting point.
  if (!latest_.empty()) Weigh(round.by_rank);
  latest_ = std::move(round.by_rank);
  rounds_.erase(effort.steps());
}

std::optional<v1::Speeds> Balancer::verdict() const {
  const std::scoped_lock lock(mutex_);
  return verdict_;
}

void Balancer::Weigh(const std::vector<v1::Effort>& efforts) {
  const double seconds = efforts[0].seconds() - latest_[0].seconds();
  steps_ = kFading * steps_ + (efforts[0].steps() - latest_[0].steps());
  seconds_ = kFading * seconds_ + seconds;
  std::vector<double> busy(efforts.size());
  for (size_t rank = 0; rank < efforts.size(); ++rank) {
    busy[rank] = efforts[rank].busy_seconds() - latest_[rank].busy_seconds();
    busy_seconds_[rank] = kFading * busy_seconds_[rank] + busy[rank];
  }
  const bool is_even = plan_.speeds.empty();
  // The sums pick the two ranks, since among many some pair looks lopsided in any one report.
  const auto busiest = std::ranges::max_element(busy_seconds_) - busy_seconds_.begin();
  const auto idlest = std::ranges::min_element(busy_seconds_) - busy_seconds_.begin();
  const bool is_lopsided = busy[busiest] > kLopsided * busy[idlest];
  if (is_even && !is_lopsided && busy_seconds_[busiest] <= kLopsided * busy_seconds_[idlest]) {
    lost_seconds_ = lopsided_seconds_ = 0;
    return;
  }
  if (busy_seconds_[idlest] <= 0) return;

  AttemptPlan next = plan_;
  next.measured = Measured();
  const double now = std::max(seconds_, std::ranges::max(busy_seconds_)) / steps_;
  const double gain = 1 - ShareOut(next, dataset_) / now;
  lost_seconds_ = gain > kLeastGain + kNoise / steps_ ? lost_seconds_ + gain * seconds : 0;
  const double evidence = std::clamp(gain * seconds, 0.0, kLopsidedSeconds / kLopsidedReports);
  lopsided_seconds_ = std::max(0.0, lopsided_seconds_ + (is_lopsided ? evidence : -evidence));
  const int64_t step = first_step_ + efforts[0].steps();
  const double to_gain = gain * now * (job_.training.steps - step);
  if (std::min(lost_seconds_, to_gain / 2) < moving_seconds_) return;
  if (is_even && lopsided_seconds_ < kLopsidedSeconds) return;

  std::string decision = absl::StrFormat("by step %d, busy ms a step:", step);
  for (size_t rank = 0; rank < efforts.size(); ++rank) {
    absl::StrAppendFormat(&decision, "%s %s %.1f", rank > 0 ? "," : "", plan_.workers[rank].name(),
                          1000 * busy_seconds_[rank] / steps_);
  }
  verdict_ = std::move(next.measured);
  verdict_->add_decisions(decision);
  if (verdict_->decisions_size() > kDecisionsKept)
    verdict_->mutable_decisions()->DeleteSubrange(0, 1);
  plan_.halt();
}

v1::Speeds Balancer::Measured() const {
  v1::Speeds speeds = plan_.measured;
  for (size_t rank = 0; rank < work_.size(); ++rank) {
    (*speeds.mutable_steps_per_second())[plan_.workers[rank].pair()] =
        work_[rank] * steps_ / busy_seconds_[rank];
  }
  const double beyond = std::max(0.0, seconds_ - std::ranges::max(busy_seconds_)) / steps_;
  speeds.set_exchange_seconds(beyond / (1 - 1.0 / work_.size()));
  return speeds;
}

}  // namespace cleave
