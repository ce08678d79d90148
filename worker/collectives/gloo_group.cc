#include <ATen/ops/empty.h>
#include <pthread.h>

#include <thread>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <utility>

#include "common/graph/waiting.h"
#include "worker/collectives/c10d_group.h"
#include "worker/collectives/gloo_exchange.h"

namespace cleave {
namespace {

BackendPtr ConnectGloo(const GroupMember& member, const std::string& host) {
  return ConnectUnlessStopped(member, [member, host](const auto& store) -> BackendPtr {
    // Gloo's threads inherit this. Its socket thread spins on a lock that a sender holds, so on a
    // busy machine it must not preempt that sender when it wakes.
    const sched_param no_priority{};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
    const auto options = c10d::ProcessGroupGloo::Options::create(kPeerDeadline);
    options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname(host));
    options->threads = 1;
    return c10::make_intrusive<c10d::ProcessGroupGloo>(store, member.rank, member.size, options);
  });
}

// Gloo's collectives are only ever given copies, in host tensors. That serves every kind of device,
// and a call that was abandoned can go on writing to them after the caller's memory has been freed.
class GlooGroup final : public HostGroup {
 public:
  GlooGroup(const GroupMember& member, const Device& device, const std::string& host)
      : device_(device), stop_(member.stop), backend_(ConnectGloo(member, host)) {}

  ~GlooGroup() override {
    // Gloo's destructor waits for its unfinished call, which ends when the peers close.
    if (unfinished_) std::thread([backend = std::move(backend_)] {}).detach();
  }

  void AllReduce(Matrix values) override {
    std::vector<at::Tensor> staged = {GrowToFloats(sums_, values.rows * values.columns)};
    const size_t bytes = staged.front().nbytes();
    device_.stream()->CopyOut(staged.front().data_ptr(), values.data, bytes);
    Complete([&] { return backend_->allreduce(staged); });
    device_.stream()->CopyIn(values.data, staged.front().data_ptr(), bytes);
  }

  void AllReduceOnHost(std::span<int64_t> values) override {
    std::vector<at::Tensor> staged = {HostView(values).clone()};
    Complete([&] { return backend_->allreduce(staged); });
    HostView(values).copy_(staged.front());
  }

  void AllGather(std::span<const std::byte> own, std::span<std::byte> all) override {
    at::Tensor staged_own = HostView(own).clone();
    at::Tensor staged_all = at::empty({std::ssize(all)}, at::kByte);
    Complete([&] { return backend_->_allgather_base(staged_all, staged_own); });
    HostView(all).copy_(staged_all);
  }

  void Broadcast(int root, std::span<std::byte> bytes) override {
    std::vector<at::Tensor> staged = {HostView(bytes).clone()};
    Complete([&] { return backend_->broadcast(staged, {.rootRank = root}); });
    HostView(bytes).copy_(staged.front());
  }

  void AllToAll(Matrix sent, std::vector<int64_t> send_counts, Matrix received,
                std::vector<int64_t> receive_counts) override {
    exchange_.Start(sent, send_counts, received, receive_counts)->Wait();
  }

  std::unique_ptr<PendingExchange> StartAllToAll(Matrix sent, std::span<const int64_t> send_counts,
                                                 Matrix received,
                                                 std::span<const int64_t> receive_counts) override {
    return background_exchange_.Start(sent, send_counts, received, receive_counts);
  }

 private:
  // Work::wait cannot be interrupted, so this first waits for the work's callback.
  template <typename Start>
  void Complete(Start start) {
    try {
      const c10::intrusive_ptr<c10d::Work> work = start();
      const auto completion = std::make_shared<Completion>();
      work->getFuture()->addCallback([completion](c10::ivalue::Future&) { completion->Signal(); });
      unfinished_ = true;
      completion->Wait(stop_);
      unfinished_ = false;
      work->wait();
    } catch (const std::exception& error) {
      ThrowLostPeer(error);
    }
  }

  const Device& device_;
  const std::stop_token stop_;
  BackendPtr backend_;
  bool unfinished_ = false;
  at::Tensor sums_;
  GlooExchange exchange_{*backend_, /*tag=*/0, device_, stop_};
  GlooExchange background_exchange_{*backend_, /*tag=*/1, device_, stop_};
};

}  // namespace

std::unique_ptr<HostGroup> JoinGlooGroup(const GroupMember& member, const Device& device,
                                         const std::string& host) {
  return std::make_unique<GlooGroup>(member, device, host);
}

}  // namespace cleave
