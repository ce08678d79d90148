#pragma once

// What the Gloo and NCCL process groups share. It includes libtorch, so only they include it.

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <stop_token>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "worker/collectives/process_group.h"

namespace cleave {

// Lets the device's thread wait for another thread, and give up when stopped. Share its ownership
// with the other thread, which may signal long after that.
class Completion {
 public:
  void Signal();
  // Throws Aborted if `stop` is requested first, or at kPeerDeadline.
  void Wait(const std::stop_token& stop);

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool done_ = false;
};

// Throws a backend's error as Aborted, with the message of LostPeers.
[[noreturn]] void ThrowLostPeer(const std::exception& error);

using BackendPtr = c10::intrusive_ptr<c10d::Backend>;
using ConnectBackend = std::function<BackendPtr(const c10::intrusive_ptr<c10d::Store>&)>;

// Calls `connect` with a store over the member's rendezvous. Neither backend can be interrupted
// while it connects, so the call runs on a thread that is abandoned if a stop is requested, and
// must own all that it captures.
BackendPtr ConnectUnlessStopped(const GroupMember& member, const ConnectBackend& connect);

// One-dimensional tensors over host memory, without a copy.
at::Tensor HostView(std::span<int64_t> values);
at::Tensor HostView(std::span<const std::byte> bytes);

// The first `count` floats of a host buffer, which is replaced if it is too small.
at::Tensor GrowToFloats(at::Tensor& buffer, int64_t count);

}  // namespace cleave
