#pragma once

#include <nccl.h>

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "common/device/cuda_stream.h"

namespace cleave {

// A non-blocking NCCL communicator that has finished connecting.
struct NcclCommunicator {
  ncclComm_t handle;
  std::function<void()> abort;  // Ends its kernels and frees `handle`. It must not throw.
};

// Sees that no collective of a worker hangs, or passes for a success when it has failed.
//
// A collective is a kernel that spins until its peers answer, or until its communicator is aborted.
// So on an NCCL error, a missed deadline or a stop, the watchdog
//   1. invalidates the stream, since an aborted kernel leaves its output unwritten;
//   2. waits until no thread is inside NCCL, which forbids an abort during another call;
//   3. aborts all the communicators at once. An abort frees memory, and so waits for every kernel
//      on the GPU, among them one of another communicator that may be stuck too.
class NcclWatchdog {
 public:
  NcclWatchdog(std::vector<NcclCommunicator> communicators, std::shared_ptr<CudaStream> stream,
               std::chrono::milliseconds deadline, const std::stop_token& stop);
  // Aborts the communicators, since ncclCommDestroy would wait for the peers. The stream stays
  // valid if its collectives have all ended.
  ~NcclWatchdog();

  // Calls `collective`, which makes NCCL calls on that communicator and the stream, and returns
  // once its kernel is queued. Throws Aborted. One thread at a time may call it.
  void Launch(ncclComm_t handle, const std::function<void()>& collective);
  // Stops watching the collectives that have ended, which a thread also does now and then. An NCCL
  // error counts only while some are watched.
  void ForgetFinished();

 private:
  using Clock = std::chrono::steady_clock;

  struct Unfinished {
    Clock::time_point deadline;
    Event end = nullptr;  // Null until its kernel is queued.
  };

  void Start(const std::function<void()>& collective);
  void AwaitQueued(ncclComm_t handle);
  // Calls `task` at short intervals, and fails if it throws.
  void Repeat(const std::stop_token& closing, void (NcclWatchdog::*task)());
  std::optional<Unfinished> Oldest();
  void CheckUnfinished();
  void Fail(const std::string& cause);
  void AbortAll();

  const std::vector<NcclCommunicator> communicators_;
  const std::shared_ptr<CudaStream> stream_;
  const std::chrono::milliseconds deadline_;

  // Held for every NCCL call. Its holder may use the handles if it finds the stream valid.
  std::timed_mutex nccl_mutex_;
  std::once_flag aborted_;
  std::mutex unfinished_mutex_;
  std::deque<Unfinished> unfinished_;  // The oldest first.

  std::unique_ptr<std::stop_callback<std::function<void()>>> fail_on_stop_;
  // Querying or destroying an event can block behind a stuck kernel, so only the reaper does that.
  std::jthread watcher_;
  std::jthread reaper_;
};

}  // namespace cleave
