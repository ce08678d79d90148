#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>

#include <functional>
#include <iostream>
#include <optional>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "common/graph/waiting.h"
#include "worker/collectives/c10d_group.h"
#include "worker/devices/cuda_torch.h"
#include "worker/devices/tensor_view.h"

namespace cleave {
namespace {

BackendPtr ConnectNccl(const GroupMember& member, c10::Device gpu) {
  return ConnectUnlessStopped(member, [member, gpu](const auto& store) -> BackendPtr {
    const auto options = c10d::ProcessGroupNCCL::Options::create();
    options->timeout = kPeerDeadline;
    const c10::cuda::CUDAGuard guard(gpu);
    auto group =
        c10::make_intrusive<c10d::ProcessGroupNCCL>(store, member.rank, member.size, options);
    // Otherwise the first collective would connect, on a thread that nothing could free.
    group->eagerConnectSingleDevice(gpu);
    return group;
  });
}

// NCCL works in place, and its calls only queue work on the device's stream.
class NcclGroup final : public ProcessGroup {
 public:
  NcclGroup(const GroupMember& member, const Device& device)
      : device_(device), gpu_(TorchGpu(device.processor())), backend_(ConnectNccl(member, gpu_)) {
    // The host may be waiting for a stream that waits for a dead peer.
    abort_on_stop_.emplace(member.stop, [this] { Abort(); });
  }

  ~NcclGroup() override {
    abort_on_stop_.reset();
    if (!aborted_) Abort();
  }

  void AllReduce(Matrix values) override {
    UseTorchStream(device_);
    std::vector<at::Tensor> views = {TensorView(values, gpu_)};
    Enqueue([&] { return backend_->allreduce(views); });
  }

  void AllReduce(std::span<int64_t> host_values) override {
    UseTorchStream(device_);
    std::vector<at::Tensor> staged = {HostView(host_values).to(gpu_)};
    Enqueue([&] { return backend_->allreduce(staged); });
    HostView(host_values).copy_(staged.front());
  }

  void AllGather(std::span<const std::byte> own, std::span<std::byte> all) override {
    UseTorchStream(device_);
    at::Tensor staged_own = HostView(own).to(gpu_);
    at::Tensor staged_all = at::empty({std::ssize(all)}, staged_own.options());
    Enqueue([&] { return backend_->_allgather_base(staged_all, staged_own); });
    HostView(all).copy_(staged_all);
  }

  void Broadcast(int root, std::span<std::byte> bytes) override {
    UseTorchStream(device_);
    std::vector<at::Tensor> staged = {HostView(bytes).to(gpu_)};
    Enqueue([&] { return backend_->broadcast(staged, {.rootRank = root}); });
    HostView(bytes).copy_(staged.front());
  }

  void AllToAll(Matrix sent, std::vector<int64_t> send_counts, Matrix received,
                std::vector<int64_t> receive_counts) override {
    UseTorchStream(device_);
    at::Tensor sent_view = TensorView(sent, gpu_);
    at::Tensor received_view = TensorView(received, gpu_);
    Enqueue([&] {
      return backend_->alltoall_base(received_view, sent_view, receive_counts, send_counts);
    });
  }

 private:
  // Runs where an exception would end the process.
  void Abort() noexcept {
    aborted_ = true;
    try {
      backend_->abort();
    } catch (const std::exception& error) {
      std::cerr << "cannot abort the NCCL group: " << error.what() << '\n';
    }
  }

  // NCCL's Work::wait makes the stream wait, not the host.
  template <typename Start>
  static void Enqueue(Start start) {
    try {
      start()->wait();
    } catch (const std::exception& error) {
      ThrowLostPeer(error);
    }
  }

  const Device& device_;
  const c10::Device gpu_;
  const BackendPtr backend_;
  std::optional<std::stop_callback<std::function<void()>>> abort_on_stop_;
  bool aborted_ = false;
};

}  // namespace

std::unique_ptr<ProcessGroup> JoinNcclGroup(const GroupMember& member, const Device& device) {
  return std::make_unique<NcclGroup>(member, device);
}

}  // namespace cleave
