#include "worker/collectives/cuda_nccl_watchdog.h"

#include <stdexcept>
#include <utility>

#include "common/graph/waiting.h"
#include "worker/collectives/process_group.h"

namespace cleave {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{100};

void CheckNccl(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  throw std::runtime_error(std::string("NCCL: ") + ncclGetErrorString(result));
}

// Throws the communicator's error, if it has one.
bool IsBusy(ncclComm_t handle) {
  ncclResult_t state = ncclSuccess;
  CheckNccl(ncclCommGetAsyncError(handle, &state));
  CheckNccl(state);
  return state == ncclInProgress;
}

}  // namespace

NcclWatchdog::NcclWatchdog(std::vector<NcclCommunicator> communicators,
                           std::shared_ptr<CudaStream> stream, std::chrono::milliseconds deadline,
                           const std::stop_token& stop)
    : communicators_(std::move(communicators)),
      stream_(std::move(stream)),
      deadline_(deadline),
      fail_on_stop_(std::make_unique<std::stop_callback<std::function<void()>>>(
          stop, [this] { Fail("the attempt was stopped"); })),
      watcher_(std::bind_front(&NcclWatchdog::Repeat, this), &NcclWatchdog::CheckUnfinished),
      reaper_(std::bind_front(&NcclWatchdog::Repeat, this), &NcclWatchdog::ForgetFinished) {}

NcclWatchdog::~NcclWatchdog() {
  try {
    ForgetFinished();
    if (Oldest()) Fail("the process group was closed during a collective");
  } catch (const std::exception& error) {
    Fail(LostPeers(error));
  }
  reaper_ = {};
  watcher_ = {};
  fail_on_stop_.reset();
  AbortAll();
}

void NcclWatchdog::Launch(ncclComm_t handle, const std::function<void()>& collective) {
  try {
    {
      const std::scoped_lock lock(unfinished_mutex_);
      unfinished_.push_back({Clock::now() + deadline_});
    }
    Start(collective);
    AwaitQueued(handle);
    Event end = stream_->RecordEvent();
    const std::scoped_lock lock(unfinished_mutex_);
    unfinished_.back().end = std::move(end);
  } catch (const std::exception& error) {
    Fail(LostPeers(error));
  }
  stream_->ThrowIfInvalid();
}

// Inside an NCCL group, calls only take note of their arguments. That keeps the wait for the launch
// out of libtorch, whose loop cannot be interrupted and would go on polling an aborted handle.
void NcclWatchdog::Start(const std::function<void()>& collective) {
  const std::scoped_lock lock(nccl_mutex_);
  stream_->ThrowIfInvalid();
  stream_->Activate();
  CheckNccl(ncclGroupStart());
  try {
    collective();
  } catch (...) {
    // An open group would swallow the next job's calls on this thread, and libtorch's all-to-all
    // may have left its own open inside this one. Closing one too many is harmless.
    ncclGroupEnd();
    ncclGroupEnd();
    throw;
  }
  CheckNccl(ncclGroupEnd());
}

// NCCL launches from a thread of its own, and until it has, later work would overtake the kernel.
// That usually takes microseconds, but a first call also waits for the peers to connect.
void NcclWatchdog::AwaitQueued(ncclComm_t handle) {
  constexpr std::chrono::milliseconds kSpinLimit{2};
  constexpr std::chrono::milliseconds kSleep{1};
  const auto is_busy = [&] {
    const std::scoped_lock lock(nccl_mutex_);
    stream_->ThrowIfInvalid();
    return IsBusy(handle);
  };
  for (const Clock::time_point start = Clock::now(); is_busy();) {
    if (Clock::now() - start < kSpinLimit) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kSleep);
    }
  }
}

void NcclWatchdog::Repeat(const std::stop_token& closing, void (NcclWatchdog::*task)()) {
  try {
    stream_->Activate();
    while (SleepUnlessStopped(kWatchInterval, closing)) (this->*task)();
  } catch (const std::exception& error) {
    Fail(LostPeers(error));
  }
}

std::optional<NcclWatchdog::Unfinished> NcclWatchdog::Oldest() {
  const std::scoped_lock lock(unfinished_mutex_);
  return unfinished_.empty() ? std::nullopt : std::optional(unfinished_.front());
}

void NcclWatchdog::ForgetFinished() {
  while (const std::optional<Unfinished> oldest = Oldest()) {
    if (oldest->end == nullptr || !CudaStream::HasReached(oldest->end)) return;
    const std::scoped_lock lock(unfinished_mutex_);
    if (!unfinished_.empty() && unfinished_.front().end == oldest->end) unfinished_.pop_front();
  }
}

// An error matters only while a collective is unfinished. At the end of a job, it means that a
// faster peer has closed its connections.
void NcclWatchdog::CheckUnfinished() {
  {
    const std::scoped_lock lock(unfinished_mutex_);
    if (unfinished_.empty()) return;
    if (Clock::now() > unfinished_.front().deadline) {
      throw TimedOut("a collective passed its deadline");
    }
  }
  const std::unique_lock lock(nccl_mutex_, kWatchInterval);
  if (!lock) return;
  stream_->ThrowIfInvalid();
  for (const NcclCommunicator& communicator : communicators_) IsBusy(communicator.handle);
}

void NcclWatchdog::Fail(const std::string& cause) {
  stream_->Invalidate(cause);
  AbortAll();
}

void NcclWatchdog::AbortAll() {
  // A CUDA call blocks while the stream's queue is full. If the lock's holder is in one, behind a
  // stuck kernel, then only the abort can free it.
  constexpr std::chrono::seconds kCallLimit{5};
  std::call_once(aborted_, [&] {
    const std::unique_lock lock(nccl_mutex_, kCallLimit);
    std::vector<std::jthread> aborting;
    aborting.reserve(communicators_.size());
    for (const NcclCommunicator& each : communicators_) aborting.emplace_back(each.abort);
  });
}

}  // namespace cleave
