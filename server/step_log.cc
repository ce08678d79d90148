#include "server/step_log.h"

namespace cleave {

void StepLog::Add(const google::protobuf::RepeatedPtrField<v1::Step>& steps) {
  const std::lock_guard lock(mutex_);
  for (const v1::Step& step : steps) {
    if (step.step() != std::ssize(entries_) + 1) continue;
    entries_.push_back({step.loss(), step.seconds(), std::nullopt});
    if (step.has_val_score()) entries_.back().val_score = step.val_score();
  }
  changed_.notify_all();
}

void StepLog::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

absl::StatusOr<v1::WatchStepsResponse> StepLog::Await(int64_t after,
                                                      const Abandoned& abandoned) const {
  constexpr int kStepsPerMessage = 10'000;
  std::unique_lock lock(mutex_);
  if (!WaitUntil(changed_, lock, Clock::time_point::max(), abandoned,
                 [&] { return closed_ || std::ssize(entries_) > after; })) {
    return absl::CancelledError("the watch was cancelled");
  }
  v1::WatchStepsResponse next;
  while (after < std::ssize(entries_) && next.steps_size() < kStepsPerMessage) {
    const Entry& entry = entries_[after++];
    v1::Step& step = *next.add_steps();
    step.set_step(after);
    step.set_loss(entry.loss);
    step.set_seconds(entry.seconds);
    if (entry.val_score) step.set_val_score(*entry.val_score);
  }
  return next;
}

}  // namespace cleave
