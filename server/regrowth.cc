#include "server/regrowth.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/job/planning/resizing.h"

namespace cleave {
namespace {

constexpr int kMostWaitDoublings = 6;
// The saving assumes that speed grows in proportion to the workers, and the cost leaves out the
// checkpoint. So the saving must be this many times the cost.
constexpr double kRestartsToSave = 2;

double SecondsBetween(Clock::time_point begin, Clock::time_point end) {
  return std::chrono::duration<double>(end - begin).count();
}

}  // namespace

bool Regrowth::BeginAttempt(Clock::time_point now) {
  began_ = now;
  first_.reset();
  next_pairs_.clear();
  return std::exchange(is_growing_, false);
}

void Regrowth::Observe(Clock::time_point now, const v1::Progress& progress) {
  if (progress.step() <= progress.resumed_step()) return;
  latest_ = {now, progress.step()};
  if (!first_) first_ = latest_;
}

double Regrowth::StartupSeconds() const {
  return first_ ? SecondsBetween(began_, first_->time) : 0;
}

double Regrowth::WaitSeconds(const v1::Regrowth& record) const {
  return std::ldexp(std::max<double>(wait_seconds_, StartupSeconds()),
                    std::min(record.setbacks(), kMostWaitDoublings));
}

std::vector<int> Regrowth::SizesThatPay(const v1::Job& job, int workers) const {
  if (!first_ || latest_.step <= first_->step) return {};
  const double trained = SecondsBetween(first_->time, latest_.time);
  if (trained < WaitSeconds(job.regrowth())) return {};
  const double seconds_left =
      trained / (latest_.step - first_->step) * (job.progress().total_steps() - latest_.step);
  std::vector<int> sizes;
  for (int size = workers + 1; size <= job.config().parallel().workers(); ++size) {
    const double saved = seconds_left * (size - workers) / size;
    // A job that keeps its layout can use only whole replicas.
    const bool uses_all = OnAtMost(job.config(), size).parallel().workers() == size;
    if (uses_all && saved > kRestartsToSave * StartupSeconds()) sizes.push_back(size);
  }
  return sizes;
}

void Regrowth::Grow(Clock::time_point now, Pairs from, Pairs to) {
  is_growing_ = true;
  grown_at_ = now;
  former_pairs_ = std::move(from);
  next_pairs_ = std::move(to);
}

bool Regrowth::FallBack(Clock::time_point now, v1::Regrowth& record) {
  if (!grown_at_) return false;
  const bool is_setback = now < *std::exchange(grown_at_, std::nullopt) + kProbation;
  record.set_setbacks(is_setback ? record.setbacks() + 1 : 0);
  if (is_setback) next_pairs_ = former_pairs_;
  return is_setback;
}

}  // namespace cleave
