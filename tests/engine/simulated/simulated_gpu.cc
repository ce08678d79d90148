#include "tests/engine/simulated/simulated_gpu.h"

#include <array>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <random>
#include <stdexcept>
#include <vector>

#include "tests/engine/simulated/sealed_memory.h"

namespace cleave {
namespace {

struct WorkQueue;

// An event: it is reached once that many items of the queue have run.
struct QueuePlace {
  std::shared_ptr<WorkQueue> queue;
  int64_t items;
};

struct WorkQueue {
  struct Item {
    std::function<void()> work = [] {};
    std::optional<QueuePlace> after = {};
  };

  int64_t end() const { return done + std::ssize(pending); }

  std::deque<Item> pending;
  int64_t done = 0;
  double eagerness = 0;  // The chance that it runs what it can, each time anything is queued.
};

// What all streams share. One thread at a time holds the mutex and runs their work.
struct Simulation {
  // Runs the queue up to that place, and of other queues only what it waits for.
  void RunTo(WorkQueue& queue, int64_t items) {
    if (queue.done >= items) return;
    const SealedMemory::Unsealed unsealed(memory);
    for (; queue.done < items; ++queue.done) {
      const WorkQueue::Item item = std::move(queue.pending.front());
      queue.pending.pop_front();
      if (item.after) RunTo(*item.after->queue, item.after->items);
      item.work();
    }
  }

  // Lets some queues run as far as they can without another's help.
  void RunEagerQueues() {
    for (WorkQueue* queue : queues) {
      if (queue->eagerness == 0 || !std::bernoulli_distribution(queue->eagerness)(random)) continue;
      int64_t items = queue->done;
      for (const WorkQueue::Item& item : queue->pending) {
        if (item.after && item.after->queue->done < item.after->items) break;
        ++items;
      }
      RunTo(*queue, items);
    }
  }

  // Calls `release` once all that is queued now has run. It hurries nothing, so that no missing
  // wait can hide behind a buffer's growth.
  void AfterQueuedWork(const std::function<void()>& release) {
    const std::shared_ptr<void> last_holder(nullptr, [release](void*) { release(); });
    for (WorkQueue* queue : queues) {
      if (!queue->pending.empty()) queue->pending.push_back({[last_holder] {}});
    }
  }

  std::mutex mutex;
  SealedMemory memory;
  std::vector<WorkQueue*> queues;
  uint32_t seed = 0;
  std::mt19937 random;
  SimulatedSchedule::Fault fault = SimulatedSchedule::Fault::kNone;
  SimulatedStalls stalls;
};

Simulation simulation;
thread_local int64_t own_stream_waits = 0;

class SimulatedStream final : public Stream {
 public:
  SimulatedStream() {
    constexpr std::array kEagerness = {0.0, 0.0, 0.05, 1.0};
    const std::scoped_lock lock(simulation.mutex);
    if (simulation.seed != 0)
      queue_->eagerness = kEagerness[simulation.random() % kEagerness.size()];
    simulation.queues.push_back(queue_.get());
  }
  ~SimulatedStream() override {
    const std::scoped_lock lock(simulation.mutex);
    simulation.RunTo(*queue_, queue_->end());
    std::erase(simulation.queues, queue_.get());
  }

  void Queue(WorkQueue::Item item) {
    const std::scoped_lock lock(simulation.mutex);
    queue_->pending.push_back(std::move(item));
    simulation.RunEagerQueues();
  }

  void* Allocate(size_t bytes) override {
    const std::scoped_lock lock(simulation.mutex);
    return simulation.memory.Allocate(bytes);
  }
  void Free(void* data, size_t bytes) noexcept override {
    const std::scoped_lock lock(simulation.mutex);
    ++simulation.stalls.frees;
    simulation.AfterQueuedWork([=] { simulation.memory.Free(data, bytes); });
  }
  bool StallsOnFree() const override { return true; }

  void CopyIn(void* to, const void* host, size_t bytes) override {
    if (bytes == 0) return;
    Copy(to, host, bytes, /*on_device=*/to);
    const std::scoped_lock lock(simulation.mutex);
    ++simulation.stalls.copies_in;
  }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    if (bytes > 0) Copy(host, from, bytes, /*on_device=*/from);
  }
  void QueueCopyIn(void* to, const void* host, size_t bytes) override {
    const std::string copy(static_cast<const char*>(host), bytes);
    Queue({[to, copy] { copy.copy(static_cast<char*>(to), copy.size()); }});
  }

  void Synchronize() override {
    ++own_stream_waits;
    const std::scoped_lock lock(simulation.mutex);
    simulation.RunTo(*queue_, queue_->end());
  }
  Event RecordEvent() override {
    const std::scoped_lock lock(simulation.mutex);
    return std::make_shared<QueuePlace>(QueuePlace{queue_, queue_->end()});
  }
  void SynchronizeEvent(const Event& event) override {
    const std::scoped_lock lock(simulation.mutex);
    if (simulation.fault == SimulatedSchedule::Fault::kIgnoresSynchronizeEvent) return;
    simulation.RunTo(*PlaceOf(event).queue, PlaceOf(event).items);
  }
  void WaitEvent(const Event& event) override {
    if (simulation.fault == SimulatedSchedule::Fault::kIgnoresWaitEvent) return;
    Queue({.after = PlaceOf(event)});
  }

 private:
  static const QueuePlace& PlaceOf(const Event& event) {
    return *static_cast<const QueuePlace*>(event.get());
  }

  void Copy(void* to, const void* from, size_t bytes, const void* on_device) {
    if (const std::scoped_lock lock(simulation.mutex); !simulation.memory.Holds(on_device)) {
      throw std::logic_error("a copy takes the host's memory for the device's");
    }
    Queue({[=] { std::memcpy(to, from, bytes); }});
    Synchronize();
  }

  const std::shared_ptr<WorkQueue> queue_ = std::make_shared<WorkQueue>();
};

class SimulatedPinnedAllocator final : public Allocator {
 public:
  void* Allocate(size_t bytes) override { return std::memset(host_->Allocate(bytes), 0xff, bytes); }
  void Free(void* data, size_t bytes) noexcept override {
    const std::scoped_lock lock(simulation.mutex);
    simulation.AfterQueuedWork([host = host_, data, bytes] { host->Free(data, bytes); });
  }
  void CopyIn(void* to, const void* host, size_t bytes) override { host_->CopyIn(to, host, bytes); }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    host_->CopyOut(host, from, bytes);
  }

 private:
  const std::shared_ptr<Stream> host_ = CpuKind().MakeStream(0);
};

class SimulatedGpus final : public WorkerDeviceKind {
 public:
  std::string_view name() const override { return "simulated"; }
  DeviceCapabilities capabilities() const override { return {.massively_parallel = true}; }
  int Count() const override { return 2; }
  std::shared_ptr<Stream> MakeStream(int /*index*/) const override {
    return std::make_shared<SimulatedStream>();
  }
  std::shared_ptr<Allocator> MakePinnedAllocator(int /*index*/) const override {
    return std::make_shared<SimulatedPinnedAllocator>();
  }
  std::string ModelName(int /*index*/) const override { return "Simulated GPU"; }
  std::string Uuid(int index) const override { return "simulated" + std::to_string(index); }
  DeviceMemory MeasureMemory(int /*index*/) const override { return {}; }
  std::unique_ptr<Device> MakeDevice(const Processor& processor, Rounding rounding) const override {
    return MakeSimulatedDevice(processor, rounding);
  }
};

}  // namespace

const DeviceKind& SimulatedKind() {
  static const SimulatedGpus kind;
  return kind;
}

void QueueOnSimulatedGpu(Stream& stream, std::function<void()> work) {
  dynamic_cast<SimulatedStream&>(stream).Queue({std::move(work)});
}

SimulatedSchedule::SimulatedSchedule(uint32_t seed, Fault fault) {
  const std::scoped_lock lock(simulation.mutex);
  simulation.seed = seed;
  simulation.random.seed(seed);
  simulation.fault = fault;
}

SimulatedSchedule::~SimulatedSchedule() {
  const std::scoped_lock lock(simulation.mutex);
  simulation.seed = 0;
  simulation.fault = Fault::kNone;
}

SimulatedStalls CountSimulatedStalls() {
  const std::scoped_lock lock(simulation.mutex);
  return simulation.stalls;
}

int64_t CountOwnStreamWaits() { return own_stream_waits; }

}  // namespace cleave
