#include "tests/cuda_stand_in/machine.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <thread>

namespace cleave::stand_in {
namespace {

std::vector<Gpu> ParseGpus(const std::string& text) {
  std::vector<Gpu> gpus;
  std::istringstream words(text);
  char dot = 0;
  for (Gpu gpu; words >> gpu.major >> dot >> gpu.minor;) gpus.push_back(gpu);
  return gpus;
}

// Never destroyed, since libtorch calls CUDA while the process exits.
Machine& TheMachine() {
  static Machine& machine = *[] {
    const char* gpus = std::getenv("CLEAVE_STAND_IN_GPUS");
    auto* made = new Machine;
    made->gpus = ParseGpus(gpus != nullptr ? gpus : "8.0 8.0 8.0 8.0");
    return made;
  }();
  return machine;
}

}  // namespace

Report CurrentReport() { return Call()->report; }

void Reset(const std::string& gpus) {
  const Call call;
  call->gpus = ParseGpus(gpus);
  call->report.misuses.clear();
}

std::filesystem::path FaultFile(const std::string& fault) {
  return SharedFolder() / (fault + "-" + std::to_string(getpid()));
}

int& CurrentGpu() {
  thread_local int gpu = 0;
  return gpu;
}

std::filesystem::path SharedFolder() {
  const char* folder = std::getenv("CLEAVE_STAND_IN_FOLDER");
  if (folder != nullptr) return folder;
  std::cerr << "the CUDA stand-in needs CLEAVE_STAND_IN_FOLDER\n";
  std::abort();
}

bool HasFault(const std::string& fault) { return std::filesystem::exists(FaultFile(fault)); }

Call::Call() : machine_(TheMachine()), lock_(machine_.mutex) { RunStreams(); }

void Call::Queue(cudaStream_t stream, std::function<bool()> task) {
  if (stream == nullptr) {
    if (!task()) Misuse("a collective on the null stream");
    return;
  }
  if (stream->destroyed) Misuse("work for a destroyed stream");
  stream->tasks.push_back(std::move(task));
  machine_.busy_streams.insert(stream);
  RunStreams();
}

void Call::Await(const std::function<bool()>& done) {
  constexpr std::chrono::milliseconds kPollInterval{1};
  ++machine_.report.blocked_threads;
  while (!done() && !HasFault("sticky-error")) {
    lock_.unlock();
    std::this_thread::sleep_for(kPollInterval);
    lock_.lock();
    RunStreams();
  }
  --machine_.report.blocked_threads;
}

void Call::AwaitIdle(int gpu) {
  Await([&] { return std::ranges::count(machine_.busy_streams, gpu, &CUstream_st::gpu) == 0; });
}

void Call::Misuse(const std::string& what) {
  std::vector<std::string>& misuses = machine_.report.misuses;
  if (std::ranges::count(misuses, what) > 0) return;
  std::cerr << "misuse of CUDA: " + what + "\n";
  misuses.push_back(what);
}

bool Call::IsDeviceMemory(const void* data, size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(data);
  const auto next = machine_.device_memory.upper_bound(first);
  if (next == machine_.device_memory.begin()) return false;
  const auto& [start, size] = *std::prev(next);
  return first + bytes <= start + size;
}

// One stream's progress may be what another waits for, so this repeats until none moves.
void Call::RunStreams() {
  for (bool moved = true; moved;) {
    moved = false;
    for (CUstream_st* stream : machine_.busy_streams) {
      for (; !stream->tasks.empty() && stream->tasks.front()(); moved = true) {
        stream->tasks.pop_front();
      }
    }
    std::erase_if(machine_.busy_streams, [](cudaStream_t stream) { return stream->tasks.empty(); });
  }
}

}  // namespace cleave::stand_in
