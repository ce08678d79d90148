#pragma once

// The collective operations of one worker, on c10d (the C++ side of torch.distributed).

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <type_traits>
#include <vector>

#include "common/graph/waiting.h"
#include "worker/collectives/process_group.h"
#include "worker/collectives/rendezvous.h"
#include "worker/devices/device.h"

namespace cleave {

// Sets the environment variables that libtorch reads. Call it before any thread starts.
void ConfigureCollectives();

// A worker's place among the workers of an attempt. The graph is partitioned into `parts`, and a
// replica is a set of workers that holds each part once: rank r belongs to replica r / parts, and
// owns part r % parts. The defaults describe a worker on its own.
struct ProcessGroupOptions {
  int rank = 0;
  int workers = 1;
  int parts = 1;
  bool use_nccl = false;           // Otherwise Gloo, which serves any mix of devices.
  std::string host = "127.0.0.1";  // Where Gloo listens.
  // Has each NCCL call wait for the stream, so that Collectives::seconds() includes it.
  bool times_waits = false;
  bool exchanges_bf16 = false;  // Whether training rounds the rows that it exchanges.
  // An NCCL collective fails if it has not ended this long after its call.
  std::chrono::milliseconds nccl_deadline = kPeerDeadline;
};

// Every worker makes the same calls in the same order, from the thread that drives its device. A
// call throws Aborted if a peer is gone or `stop` is requested. NCCL only queues the collectives on
// device memory, so their failure shows later: every wait for the device's stream then throws it.
//
// An aborted NCCL kernel also releases its peers' kernels, which then succeed with garbage. So
// values on the host always go over Gloo, and a worker sends them only once its own NCCL calls have
// ended well. When such a call returns, all that the workers exchanged before it is known to be
// good.
class Collectives {
 public:
  // Blocks until the other workers have joined. `device` must outlive it. `rendezvous` may be null
  // if there is one worker.
  Collectives(const ProcessGroupOptions& options, Device& device,
              std::shared_ptr<Rendezvous> rendezvous, std::stop_token stop);
  ~Collectives();

  // Replaces the values with their sums over every worker.
  void AllReduce(Array<float>& values);
  void AllReduce(std::span<int64_t> host_values);

  // Every worker's values, concatenated in the order of their ranks. Their counts may differ.
  template <typename T>
  std::vector<T> AllGather(const std::vector<T>& own) {
    static_assert(std::is_trivially_copyable_v<T>);
    const std::vector<std::byte> bytes = AllGatherBytes(std::as_bytes(std::span(own)));
    std::vector<T> all(bytes.size() / sizeof(T));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(all)).begin());
    return all;
  }

  // Assembles, on every worker's host, a table of `rows` by `width` whose rows are spread over the
  // workers. `own_values` has a row for each of `own_rows`. A row that no worker has is zero.
  std::vector<float> AllGatherRows(int64_t rows, int64_t width, std::span<const int32_t> own_rows,
                                   std::span<const float> own_values);

  // Exchanges rows within the replica. Both matrices are contiguous and have their rows grouped by
  // part. The counts say how many rows go to, and come from, each part. A -0 may arrive as 0.
  void AllToAll(Matrix sent, std::span<const int64_t> send_counts, Matrix received,
                std::span<const int64_t> receive_counts);

  // The same in two halves, between which the rows travel and other calls may be made. There is one
  // such exchange at a time. It needs Gloo and several parts, and the matrices must outlive it.
  [[nodiscard]] std::unique_ptr<PendingExchange> StartAllToAll(
      Matrix sent, std::span<const int64_t> send_counts, Matrix received,
      std::span<const int64_t> receive_counts);
  void FinishAllToAll(std::unique_ptr<PendingExchange> exchange);

  // Returns once the rows of every AllToAll so far are known to be good. Call it before storing
  // what was computed from them. The whole replica must call it.
  void ConfirmExchanges();

  // A barrier to pass before destruction. Closing a process group resets its connections, which
  // would lose what a slower peer has yet to read.
  void Finish();

  const ProcessGroupOptions& options() const { return options_; }
  // Spent so far in collectives on device memory. NCCL only queues them, so unless `times_waits` is
  // set their time shows wherever the stream is next waited for.
  double seconds() const { return seconds_; }

 private:
  std::vector<std::byte> AllGatherBytes(std::span<const std::byte> own);
  template <typename Call>
  void Time(Call call);

  const ProcessGroupOptions options_;
  const Device& device_;
  const std::shared_ptr<Rendezvous> rendezvous_;
  const std::stop_token stop_;
  // Each is null if it would have one member. They are one group if there is one replica.
  std::shared_ptr<HostGroup> host_world_;
  std::shared_ptr<HostGroup> host_replica_;
  // For device memory: NCCL's groups, or else those same two.
  std::shared_ptr<ProcessGroup> world_;
  std::shared_ptr<ProcessGroup> replica_;
  double seconds_ = 0;
};

}  // namespace cleave
