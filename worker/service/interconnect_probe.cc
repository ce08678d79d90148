#include "worker/service/interconnect_probe.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>
#include <vector>

#include "common/graph/limits.h"
#include "common/graph/stopwatch.h"

namespace cleave {
namespace {

constexpr int64_t kProbeRowWidth = 64;
constexpr int64_t kProbeRowBytes = kProbeRowWidth * sizeof(float);

// Puts a prefix before every key, like c10d's PrefixStore.
class PrefixedRendezvous final : public Rendezvous {
 public:
  PrefixedRendezvous(std::string prefix, std::shared_ptr<Rendezvous> keys)
      : prefix_(std::move(prefix)), keys_(std::move(keys)) {}

  void Set(const std::string& key, const std::string& value) override {
    keys_->Set(prefix_ + key, value);
  }
  std::optional<std::string> Get(const std::string& key, std::chrono::milliseconds wait) override {
    return keys_->Get(prefix_ + key, wait);
  }
  int64_t Add(const std::string& key, int64_t amount) override {
    return keys_->Add(prefix_ + key, amount);
  }

 private:
  const std::string prefix_;
  const std::shared_ptr<Rendezvous> keys_;
};

// The seconds of an all-to-all that has `rows` for each worker, as the mean of `calls` in a row.
// Every worker gets the slowest one's time, so all decide alike what to measure next.
double TimeAllToAll(Collectives& collectives, Device& device, int64_t rows, int calls) {
  // The best trial counts: the first one makes connections, and another process may interrupt any.
  constexpr int kTrials = 3;
  const int workers = collectives.options().workers;
  const std::vector<int64_t> counts(workers, rows);
  Array<float> buffer(device.stream());
  const Matrix both = Shape(buffer, 2 * rows * workers, kProbeRowWidth);
  const Matrix sent = both.Rows(0, rows * workers);
  const Matrix received = both.Rows(rows * workers, rows * workers);
  device.Run(Fill{1, sent});  // Zeros would not be sent.
  double best = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < kTrials; ++trial) {
    const Stopwatch stopwatch;
    for (int call = 0; call < calls; ++call) collectives.AllToAll(sent, counts, received, counts);
    device.stream()->Synchronize();
    // This also has the workers start the next trial together.
    const std::vector<double> seconds = collectives.AllGather(std::vector{stopwatch.seconds()});
    best = std::min(best, std::ranges::max(seconds) / calls);
  }
  return best;
}

// The bytes a second that each worker sends to the others. Messages grow until they take long
// enough to time, so a slow network is never given a large one.
double MeasureBandwidth(Collectives& collectives, Device& device, double latency_seconds) {
  constexpr int64_t kLeastBytes = 128 << 10;
  constexpr int64_t kMostBytes = 32 << 20;
  constexpr int64_t kGrowth = 4;
  constexpr double kLongEnoughSeconds = 0.01;
  const int workers = collectives.options().workers;
  for (int64_t bytes = kLeastBytes;; bytes *= kGrowth) {
    const int64_t rows = std::max<int64_t>(1, bytes / workers / kProbeRowBytes);
    const double seconds = TimeAllToAll(collectives, device, rows, /*calls=*/1);
    // Noise in the latency must not leave next to nothing for the transfer.
    const double sending = std::max(seconds - latency_seconds, seconds / 2);
    if (sending >= kLongEnoughSeconds || bytes >= kMostBytes) {
      return rows * (workers - 1) * kProbeRowBytes / sending;
    }
  }
}

}  // namespace

ProcessGroupOptions ProbeGroupOf(const v1::MeasureInterconnectRequest& request,
                                 const Processor& processor, const std::string& host) {
  const int workers = request.workers();
  if (workers < 2 || workers > kMaxWorkers || request.rank() < 0 || request.rank() >= workers) {
    throw std::invalid_argument("a measurement takes 2 to " + std::to_string(kMaxWorkers) +
                                " workers, and the rank of one of them");
  }
  if (request.use_nccl() && !processor.capabilities().supports_nccl) {
    throw std::invalid_argument("this worker's device, " + processor.name() + ", cannot use NCCL");
  }
  return {.rank = request.rank(),
          .workers = workers,
          .parts = workers,
          .use_nccl = request.use_nccl(),
          .host = host};
}

v1::MeasureInterconnectResponse ProbeInterconnect(const ProcessGroupOptions& group, Device& device,
                                                  std::shared_ptr<Rendezvous> rendezvous,
                                                  const std::stop_token& stop) {
  // A step queues its collectives one behind another, so latency is timed that way too.
  constexpr int kCallsInARow = 8;
  const char* prefix = group.use_nccl ? "nccl-probe/" : "gloo-probe/";
  Collectives collectives(
      group, device, std::make_shared<PrefixedRendezvous>(prefix, std::move(rendezvous)), stop);
  v1::MeasureInterconnectResponse measured;
  measured.set_latency_seconds(TimeAllToAll(collectives, device, /*rows=*/1, kCallsInARow));
  measured.set_bytes_per_second(MeasureBandwidth(collectives, device, measured.latency_seconds()));
  collectives.Finish();
  return measured;
}

}  // namespace cleave
