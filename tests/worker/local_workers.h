#pragma once

// Runs a job's workers as threads of one process, over real Gloo or NCCL groups.

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>

#include "tests/engine/sampler_group.h"
#include "tests/engine/test_devices.h"
#include "worker/tasks/classification.h"
#include "worker/trainer.h"

namespace cleave {

class LocalRendezvous final : public Rendezvous {
 public:
  void Set(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    values_[key] = value;
    changed_.notify_all();
  }
  std::optional<std::string> Get(const std::string& key, std::chrono::milliseconds wait) override {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, wait, [&] { return values_.contains(key); })) return std::nullopt;
    return values_[key];
  }
  int64_t Add(const std::string& key, int64_t amount) override {
    const std::scoped_lock lock(mutex_);
    const int64_t sum = amount + (values_.contains(key) ? std::stoll(values_[key]) : 0);
    values_[key] = std::to_string(sum);
    changed_.notify_all();
    return sum;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

// How many workers there are, and what each has.
struct WorkerLayout {
  int parts = 1;
  int replicas = 1;
  std::string device = "cpu";  // As test_devices.h names it.
  int threads = 1;
  int64_t cached_rows = std::numeric_limits<int32_t>::max();
  int64_t chunk_size = 0;
  int on_cpus = 0;  // How many of the first ranks, where the others are on `device`.
};

// Calls `work` for each rank at once. `features` are by stable id. Workers that have to share a GPU
// use Gloo, since NCCL refuses that.
inline void RunWorkers(const TestGraph& graph, const std::vector<float>& features,
                       SamplerOptions sampling, const WorkerLayout& shape,
                       const std::function<void(int rank, const WorkerContext&)>& work) {
  ConfigureCollectives();
  const int workers = shape.parts * shape.replicas;
  const int64_t width = std::ssize(features) / graph.size();
  const VertexTable vertices = graph.LaidOut(shape.parts, workers);
  const auto processor_of = [&](int rank) {
    return TestedProcessor(rank < shape.on_cpus ? "cpu" : shape.device, shape.threads, rank);
  };
  const auto columns = EdgeColumnSet().With<edge_column::Weight>(sampling.needs.edge_weights);
  std::deque<SamplerGroup> samplers;
  sampling.replicas = shape.replicas;
  for (sampling.replica = 0; sampling.replica < shape.replicas; ++sampling.replica) {
    std::vector<Processor> processors(shape.parts);
    for (int part = 0; part < shape.parts; ++part) {
      processors[part] = processor_of(sampling.replica * shape.parts + part);
    }
    samplers.emplace_back(graph, vertices, processors, sampling,
                          PartOptions{.columns = columns, .chunk_size = shape.chunk_size});
  }

  const DeviceKind& kind = *processor_of(0).kind;
  const bool use_nccl = kind.capabilities().supports_nccl && kind.Count() >= workers;
  const auto rendezvous = std::make_shared<LocalRendezvous>();
  const auto run = [&](int rank) {
    const int part = rank % shape.parts;
    std::vector<float> rows;
    for (const int64_t vertex : VerticesOf(vertices, part)) {
      rows.insert(rows.end(), &features[vertex * width], &features[vertex * width] + width);
    }
    const std::unique_ptr<Device> own_device = MakeDevice(processor_of(rank));
    Device& device = *own_device;
    std::vector<int32_t> numbers(vertices.SizeOf(part));
    std::iota(numbers.begin(), numbers.end(), 0);
    RowStore owned(device.processor(), std::ssize(numbers), {width},
                   DeviceBudget::On(device.processor(), shape.cached_rows * width * 4),
                   vertices.ByRow(vertices.degrees, part));
    owned.Write(numbers, rows.data());
    Collectives collectives({rank, workers, shape.parts, use_nccl}, device, rendezvous, {});
    const Labels labels(device.processor(), vertices, part);
    Classification task(device, collectives, labels, std::ranges::max(vertices.labels) + 1);
    work(rank, {device, collectives, samplers[rank / shape.parts][part], task, owned});
  };
  std::vector<std::future<void>> running(workers);
  for (int rank = 0; rank < workers; ++rank) {
    running[rank] = std::async(std::launch::async, run, rank);
  }
  for (auto& worker : running) worker.get();
}

}  // namespace cleave
