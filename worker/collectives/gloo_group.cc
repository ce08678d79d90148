#include <ATen/ops/empty.h>

#include <thread>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <utility>

#include "common/graph/waiting.h"
#include "worker/collectives/c10d_group.h"

namespace cleave {
namespace {

BackendPtr ConnectGloo(const GroupMember& member, const std::string& host) {
  return ConnectUnlessStopped(member, [member, host](const auto& store) -> BackendPtr {
    const auto options = c10d::ProcessGroupGloo::Options::create(kPeerDeadline);
    options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname(host));
    options->threads = 1;
    return c10::make_intrusive<c10d::ProcessGroupGloo>(store, member.rank, member.size, options);
  });
}

// Gloo is only ever given copies, in host tensors. That serves every kind of device, and a call
// that was abandoned can go on writing to them after the caller's memory has been freed.
class GlooGroup final : public HostGroup {
 public:
  GlooGroup(const GroupMember& member, const Device& device, const std::string& host)
      : device_(device), stop_(member.stop), backend_(ConnectGloo(member, host)) {}

  ~GlooGroup() override {
    // Gloo's destructor waits for its unfinished call, which ends when the peers close.
    if (unfinished_) std::thread([backend = std::move(backend_)] {}).detach();
  }

  void AllReduce(Matrix values) override {
    std::vector<at::Tensor> staged = {CopyToHost(values)};
    Complete([&] { return backend_->allreduce(staged); });
    CopyToDevice(staged.front(), values);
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
    at::Tensor staged_sent = CopyToHost(sent);
    at::Tensor staged_received = ShapedLike(received, receive_buffer_);
    Complete([&] {
      return backend_->alltoall_base(staged_received, staged_sent, receive_counts, send_counts);
    });
    CopyToDevice(staged_received, received);
  }

 private:
  // A view of `buffer`, which grows with some slack because sizes vary a little from step to step.
  static at::Tensor ShapedLike(Matrix matrix, at::Tensor& buffer) {
    constexpr int64_t kSlackDivisor = 8;
    constexpr int64_t kLeastSlack = 16;
    const int64_t size = matrix.rows * matrix.columns;
    if (!buffer.defined() || buffer.numel() < size) {
      buffer = at::empty({size + size / kSlackDivisor + kLeastSlack}, at::kFloat);
    }
    return buffer.narrow(0, 0, size).view({matrix.rows, matrix.columns});
  }

  at::Tensor CopyToHost(Matrix matrix) {
    at::Tensor staged = ShapedLike(matrix, send_buffer_);
    device_.stream()->CopyOut(staged.data_ptr(), matrix.data, staged.nbytes());
    return staged;
  }

  void CopyToDevice(const at::Tensor& staged, Matrix matrix) const {
    device_.stream()->CopyIn(matrix.data, staged.data_ptr(), staged.nbytes());
  }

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
  at::Tensor send_buffer_;
  at::Tensor receive_buffer_;
};

}  // namespace

std::unique_ptr<HostGroup> JoinGlooGroup(const GroupMember& member, const Device& device,
                                         const std::string& host) {
  return std::make_unique<GlooGroup>(member, device, host);
}

}  // namespace cleave
