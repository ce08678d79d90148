#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDAGuard.h>

#include <array>
#include <iostream>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#include <utility>

#include "common/graph/waiting.h"
#include "worker/collectives/c10d_group.h"
#include "worker/collectives/cuda_nccl_watchdog.h"

namespace cleave {
namespace {

// libtorch's process group, with one communicator that may be aborted at any time.
class NcclBackend final : public c10d::ProcessGroupNCCL {
 public:
  NcclBackend(const c10::intrusive_ptr<c10d::Store>& store, const GroupMember& member)
      : ProcessGroupNCCL(store, member.rank, member.size, NonBlocking()) {}
  ~NcclBackend() override { Abort(); }

  // Blocks until every member has connected. The first collective would otherwise do that, with a
  // lock that an abort needs too.
  void Connect(c10::Device gpu) {
    const c10::cuda::CUDAGuard guard(gpu);
    eagerConnectSingleDevice(gpu);
    handle_ = reinterpret_cast<ncclComm_t>(getCommPtr());  // NOLINT(performance-no-int-to-ptr)
  }

  // It throws nothing, even on a GPU that has failed.
  void Abort() noexcept {
    try {
      if (!std::exchange(aborted_, true)) abort();
    } catch (const std::exception& error) {
      std::cerr << "cannot abort the NCCL group: " << error.what() << '\n';
    }
  }

  ncclComm_t handle() const { return handle_; }

 private:
  // NCCL allows an abort from another thread only if calls on the communicator do not block.
  static c10::intrusive_ptr<Options> NonBlocking() {
    c10::intrusive_ptr<Options> options = Options::create();
    options->timeout = kPeerDeadline;
    options->config.blocking = 0;
    return options;
  }

  ncclComm_t handle_ = nullptr;
  bool aborted_ = false;
};

using NcclBackendPtr = c10::intrusive_ptr<NcclBackend>;

NcclBackendPtr ConnectNccl(const GroupMember& member, c10::Device gpu) {
  // Workers finish loading far apart, and a thread that is abandoned while it connects holds GPU
  // memory until NCCL gives up. So they first meet where waiting can be stopped.
  AwaitEveryone(*member.rendezvous, member.group_name + "/ready", member.size, member.stop);
  return c10::static_intrusive_pointer_cast<NcclBackend>(
      ConnectUnlessStopped(member, [member, gpu](const auto& store) -> BackendPtr {
        NcclBackendPtr backend = c10::make_intrusive<NcclBackend>(store, member);
        backend->Connect(gpu);
        return backend;
      }));
}

// What the groups of one worker share.
struct NcclWorker {
  NcclWorker(c10::Device device, const std::shared_ptr<CudaStream>& cuda_stream,
             std::vector<NcclCommunicator> communicators, std::chrono::milliseconds deadline,
             const std::stop_token& stop)
      : gpu(device),
        stream(cuda_stream),
        watchdog(std::move(communicators), stream, deadline, stop) {}

  const c10::Device gpu;
  const std::shared_ptr<CudaStream> stream;
  NcclWatchdog watchdog;
};

// Options that have a collective run on libtorch's current stream, and not on one of its own.
template <typename Options>
Options OnCurrentStream() {
  Options options;
  options.asyncOp = false;
  return options;
}

// NCCL works in place, and its calls only queue work on the device's stream.
class NcclGroup final : public ProcessGroup {
 public:
  NcclGroup(NcclBackendPtr backend, std::shared_ptr<NcclWorker> worker)
      : backend_(std::move(backend)), worker_(std::move(worker)) {}

  void AllReduce(Matrix values) override {
    std::vector<at::Tensor> views = {View(values)};
    Launch([&] { backend_->allreduce(views, OnCurrentStream<c10d::AllreduceOptions>()); });
  }

  void AllToAll(Matrix sent, std::vector<int64_t> send_counts, Matrix received,
                std::vector<int64_t> receive_counts) override {
    at::Tensor sent_view = View(sent);
    at::Tensor received_view = View(received);
    Launch([&] {
      backend_->alltoall_base(received_view, sent_view, receive_counts, send_counts,
                              OnCurrentStream<c10d::AllToAllOptions>());
    });
  }

  void Drain() override {
    worker_->stream->Synchronize();
    worker_->watchdog.ForgetFinished();
  }

 private:
  // Naming the GPU twice keeps libtorch from asking CUDA about the data, which may be null.
  at::Tensor View(Matrix matrix) const {
    const std::array sizes = {matrix.rows, matrix.columns};
    return at::for_blob(matrix.data, sizes)
        .options(at::TensorOptions(at::kFloat).device(worker_->gpu))
        .target_device(worker_->gpu)
        .make_tensor();
  }

  void Launch(const std::function<void()>& collective) {
    const auto stream = static_cast<cudaStream_t>(worker_->stream->Activate());
    const c10::cuda::CUDAStreamGuard current(
        c10::cuda::getStreamFromExternal(stream, worker_->gpu.index()));
    worker_->watchdog.Launch(backend_->handle(), collective);
  }

  const NcclBackendPtr backend_;
  const std::shared_ptr<NcclWorker> worker_;
};

}  // namespace

ProcessGroups JoinNcclGroups(std::span<const GroupMember> members, const Device& device,
                             std::chrono::milliseconds deadline) {
  const auto stream = std::dynamic_pointer_cast<CudaStream>(device.stream());
  if (stream == nullptr)
    throw std::invalid_argument("NCCL cannot use " + device.processor().name());
  const c10::Device gpu(c10::kCUDA, static_cast<c10::DeviceIndex>(device.processor().index));
  std::vector<NcclBackendPtr> backends;
  std::vector<NcclCommunicator> communicators;
  for (const GroupMember& member : members) {
    const NcclBackendPtr backend = backends.emplace_back(ConnectNccl(member, gpu));
    communicators.push_back({backend->handle(), [backend] { backend->Abort(); }});
  }
  const auto worker = std::make_shared<NcclWorker>(gpu, stream, std::move(communicators), deadline,
                                                   members.front().stop);
  ProcessGroups groups;
  for (const NcclBackendPtr& backend : backends) {
    groups.push_back(std::make_shared<NcclGroup>(backend, worker));
  }
  return groups;
}

}  // namespace cleave
