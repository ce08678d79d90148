#include "worker/service/checkpoint_writer.h"

#include <functional>
#include <utility>

#include "common/graph/waiting.h"
#include "common/rpc/store_client.h"
#include "worker/service/stored_checkpoint.h"

namespace cleave {

CheckpointWriter::CheckpointWriter(const v1::Assignment& assignment, const JobPlan& job,
                                   prometheus::Counter& written, prometheus::Gauge& writing)
    : assignment_(assignment),
      job_(job),
      written_(written),
      writing_(writing),
      durable_step_(assignment.first_step()),
      newest_step_(assignment.first_step()),
      thread_(std::bind_front(&CheckpointWriter::Run, this)) {}

void CheckpointWriter::Add(Checkpoint checkpoint) {
  const std::scoped_lock lock(mutex_);
  newest_step_ = std::ssize(checkpoint.steps);
  waiting_ = std::move(checkpoint);
  changed_.notify_all();
}

void CheckpointWriter::Flush(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Await(changed_, lock, stop, "the store to take a checkpoint",
        [this] { return failure_ || durable_step_ == newest_step_; });
  if (failure_) std::rethrow_exception(failure_);
}

void CheckpointWriter::ThrowIfWriteFailed() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void CheckpointWriter::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!failure_ && changed_.wait(lock, stop, [this] { return waiting_.has_value(); })) {
    const Checkpoint checkpoint = *std::exchange(waiting_, std::nullopt);
    const int64_t step = std::ssize(checkpoint.steps);
    lock.unlock();
    writing_.Set(1);
    try {
      StoreClient(assignment_.store(), stop)
          .WriteCheckpoint(assignment_.attempt(), step,
                           EncodeCheckpoint(checkpoint, assignment_, job_));
      written_.Increment();
      lock.lock();
      durable_step_ = step;
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
    }
    writing_.Set(0);
    changed_.notify_all();
  }
}

}  // namespace cleave
