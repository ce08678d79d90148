#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "worker/collectives/rendezvous.h"
#include "worker/devices/device.h"

namespace cleave {

// Sets the variables that libtorch reads. Call it before any thread starts.
void ConfigureCollectives();

// Rank r belongs to replica r / parts, and owns part r % parts.
struct ProcessGroupOptions {
  int rank = 0;
  int workers = 1;
  int parts = 1;
  bool use_nccl = false;
  std::string host = "127.0.0.1";  // Where Gloo listens.
  bool times_waits = false;  // Has NCCL's calls wait for the stream, so that `seconds` counts.
};

// One worker's end of an attempt's c10d groups. Every worker makes the same calls in the same
// order, from its device's thread. A call throws Aborted if a peer is gone or `stop` is requested.
class Collectives {
 public:
  // Waits for the other workers. `device` must outlive it.
  Collectives(const ProcessGroupOptions& team, Device& device, std::shared_ptr<Rendezvous> rendezvous,
              std::stop_token stop);
  ~Collectives();

  // Replaces the values with their sums over every worker.
  void Sum(Array<float>& values);
  void Sum(std::span<int64_t> host_values);

  // Fills in, bit for bit, the values that other workers have. Each is zero on all but one.
  template <typename T>
  void Merge(std::vector<T>& values) {
    if (values.empty()) return;
    const size_t bytes = values.size() * sizeof(T);
    std::vector<int64_t> words((bytes - 1) / sizeof(int64_t) + 1);
    std::memcpy(words.data(), values.data(), bytes);
    Sum(words);
    std::memcpy(static_cast<void*>(values.data()), words.data(), bytes);
  }

  // Every worker's values, by rank.
  template <typename T>
  std::vector<T> Gather(const std::vector<T>& own) {
    std::vector<int64_t> starts(team_.workers + 1);
    starts[team_.rank + 1] = std::ssize(own);
    Sum(starts);
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<T> all(starts.back());
    std::copy(own.begin(), own.end(), all.begin() + starts[team_.rank]);
    Merge(all);
    return all;
  }

  // An all-to-all within the replica. Both matrices are contiguous, with their rows by part.
  void ExchangeRows(Matrix sent, std::span<const int64_t> send_counts, Matrix received,
                    std::span<const int64_t> receive_counts);

  // Waits until no worker needs the groups: closing one resets its connections, and would lose
  // what a slower peer has yet to read.
  void Finish();

  const ProcessGroupOptions& team() const { return team_; }
  // Spent in collectives so far. NCCL only queues them, so its time shows in the stream instead.
  double seconds() const { return seconds_; }

 private:
  class Group;

  template <typename Call>
  void Time(Call call);

  const ProcessGroupOptions team_;
  const Device& device_;
  const std::shared_ptr<Rendezvous> rendezvous_;
  const std::stop_token stop_;
  std::shared_ptr<Group> everyone_;  // Each is null if it would have one member.
  std::shared_ptr<Group> replica_;
  double seconds_ = 0;
};

}  // namespace cleave
