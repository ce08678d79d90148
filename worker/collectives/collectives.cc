#include "worker/collectives/collectives.h"

#include <cstdlib>
#include <functional>
#include <iostream>
#include <optional>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <utility>
#include <vector>

#include "common/graph/stopwatch.h"
#include "common/graph/waiting.h"
#include "worker/collectives/backend.h"
#include "worker/devices/tensor_view.h"

namespace cleave {
namespace {

// Lets the device's thread wait for another thread, and walk away from it when stopped.
class Completion {
 public:
  void Signal() {
    const std::scoped_lock lock(mutex_);
    done_ = true;
    changed_.notify_all();
  }
  void Wait(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    Await(changed_, lock, stop, "the other workers", [this] { return done_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool done_ = false;
};

[[noreturn]] void ThrowLostPeer(const std::exception& error) {
  const std::string_view message = error.what();
  throw Aborted("lost the other workers: " + std::string(message.substr(0, message.find('\n'))));
}

// Neither backend can be interrupted while it connects, so that runs on a thread that can be left.
c10::intrusive_ptr<c10d::Backend> JoinUnlessStopped(const BackendOptions& options,
                                                    const std::shared_ptr<Rendezvous>& rendezvous,
                                                    const std::stop_token& stop) {
  struct Outcome : Completion {
    c10::intrusive_ptr<c10d::Backend> backend;
    std::exception_ptr failure;
  };
  const auto outcome = std::make_shared<Outcome>();
  std::thread([=] {
    try {
      outcome->backend = JoinGroup(options, rendezvous, stop);
    } catch (...) {
      outcome->failure = std::current_exception();
    }
    outcome->Signal();
  }).detach();
  outcome->Wait(stop);
  try {
    if (outcome->failure) std::rethrow_exception(outcome->failure);
  } catch (const std::exception& error) {
    ThrowLostPeer(error);
  }
  return std::move(outcome->backend);
}

}  // namespace

void ConfigureCollectives() {
  // By default libtorch ends the process after an NCCL error; only the job should fail.
  setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2", /*overwrite=*/0);
  // The flight recorder keeps an entry for every group ever made, and adds it without a lock.
  setenv("TORCH_FR_BUFFER_SIZE", "0", /*overwrite=*/0);
}

// NCCL works in place, on the device's stream. Gloo works on host tensors of its own: it serves any
// mix of devices, and a call that was walked away from may still write to them.
class Collectives::Group {
 public:
  Group(const BackendOptions& options, const Device& device,
        const std::shared_ptr<Rendezvous>& rendezvous, const std::stop_token& stop)
      : device_(device),
        use_nccl_(options.use_nccl),
        stop_(stop),
        backend_(JoinUnlessStopped(options, rendezvous, stop)) {
    // The host may be waiting for a stream that waits for a dead peer.
    if (use_nccl_) abort_on_stop_.emplace(stop, [this] { Abort(); });
  }

  ~Group() {
    abort_on_stop_.reset();
    if (use_nccl_ && !aborted_) Abort();
    // Gloo's destructor waits for its unfinished call, which ends when the peers close.
    if (!use_nccl_ && unfinished_) std::thread([backend = std::move(backend_)] {}).detach();
  }

  void Sum(Matrix values) {
    std::vector<at::Tensor> staged = {Send(values)};
    Complete([&] { return backend_->allreduce(staged); });
    Receive(staged.front(), values);
  }

  void Sum(std::span<int64_t> host) {
    const at::Tensor values = at::from_blob(host.data(), {std::ssize(host)}, at::kLong);
    UseTorchStream(device_);
    std::vector<at::Tensor> staged = {use_nccl_ ? values.to(TorchDevice(device_.processor()))
                                                : values.clone()};
    Complete([&] { return backend_->allreduce(staged); });
    values.copy_(staged.front());
  }

  void Exchange(Matrix sent, std::vector<int64_t> send_counts, Matrix received,
                std::vector<int64_t> receive_counts) {
    at::Tensor staged_sent = Send(sent);
    at::Tensor staged_received = Stage(received, received_);
    Complete([&] {
      return backend_->alltoall_base(staged_received, staged_sent, receive_counts, send_counts);
    });
    Receive(staged_received, received);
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

  // A tensor of the matrix's shape where the backend works.
  at::Tensor Stage(Matrix matrix, at::Tensor& buffer) const {
    if (use_nccl_) {
      UseTorchStream(device_);
      return TensorView(matrix, device_.processor());
    }
    const int64_t size = matrix.rows * matrix.columns;
    if (!buffer.defined() || buffer.numel() < size) {
      buffer = at::empty({size + size / 8 + 16}, at::kFloat);
    }
    return buffer.narrow(0, 0, size).view({matrix.rows, matrix.columns});
  }

  at::Tensor Send(Matrix matrix) {
    at::Tensor staged = Stage(matrix, sent_);
    if (!use_nccl_) device_.stream()->CopyOut(staged.data_ptr(), matrix.data, staged.nbytes());
    return staged;
  }

  void Receive(const at::Tensor& staged, Matrix matrix) const {
    if (!use_nccl_) device_.stream()->CopyIn(matrix.data, staged.data_ptr(), staged.nbytes());
  }

  template <typename Start>
  void Complete(Start start) {
    try {
      const c10::intrusive_ptr<c10d::Work> work = start();
      if (!use_nccl_) {
        const auto completion = std::make_shared<Completion>();
        work->getFuture()->addCallback(
            [completion](c10::ivalue::Future&) { completion->Signal(); });
        unfinished_ = true;
        completion->Wait(stop_);
        unfinished_ = false;
      }
      work->wait();
    } catch (const std::exception& error) {
      ThrowLostPeer(error);
    }
  }

  const Device& device_;
  const bool use_nccl_;
  const std::stop_token stop_;
  c10::intrusive_ptr<c10d::Backend> backend_;
  std::optional<std::stop_callback<std::function<void()>>> abort_on_stop_;
  bool aborted_ = false;
  bool unfinished_ = false;
  at::Tensor sent_;
  at::Tensor received_;
};

Collectives::Collectives(const ProcessGroupOptions& team, Device& device,
                         std::shared_ptr<Rendezvous> rendezvous, std::stop_token stop)
    : team_(team), device_(device), rendezvous_(std::move(rendezvous)), stop_(std::move(stop)) {
  const auto join = [&](const std::string& name, int rank, int size) {
    return std::make_shared<Group>(
        BackendOptions{name, rank, size, team.use_nccl, device.processor().gpu, team.host}, device,
        rendezvous_, stop_);
  };
  if (team.workers > 1) everyone_ = join("everyone", team.rank, team.workers);
  if (team.parts == team.workers) {
    replica_ = everyone_;
  } else if (team.parts > 1) {
    replica_ = join("replica" + std::to_string(team.rank / team.parts), team.rank % team.parts,
                    team.parts);
  }
}

Collectives::~Collectives() = default;

template <typename Call>
void Collectives::Time(Call call) {
  // Gloo would wait for the device anyway, and that time is not the other workers'.
  const bool waits = !team_.use_nccl || team_.times_waits;
  if (waits) device_.stream()->Synchronize();
  const Stopwatch waited;
  call();
  if (waits) device_.stream()->Synchronize();
  seconds_ += waited.seconds();
}

void Collectives::Sum(Array<float>& values) {
  ThrowIfStopped(stop_);
  if (everyone_ == nullptr) return;
  Time([&] { everyone_->Sum(Matrix{values.data(), 1, values.size(), values.size()}); });
}

void Collectives::Sum(std::span<int64_t> host_values) {
  ThrowIfStopped(stop_);
  if (everyone_ != nullptr) everyone_->Sum(host_values);
}

void Collectives::ExchangeRows(Matrix sent, std::span<const int64_t> send_counts, Matrix received,
                               std::span<const int64_t> receive_counts) {
  ThrowIfStopped(stop_);
  if (replica_ == nullptr) return;
  Time([&] {
    replica_->Exchange(sent, {send_counts.begin(), send_counts.end()}, received,
                       {receive_counts.begin(), receive_counts.end()});
  });
}

void Collectives::Finish() {
  if (team_.workers == 1) return;
  if (rendezvous_->Add("finishing", 1) == team_.workers) rendezvous_->Set("finished", "");
  AwaitKey(*rendezvous_, "finished", stop_);
}

}  // namespace cleave
