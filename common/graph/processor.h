#pragma once

#include <cstdint>
#include <string>

namespace cleave {

// Where a sampler or a worker computes.
struct Processor {
  int gpu = -1;  // A CUDA device's index, or -1 for the CPU.
  int threads = 1;

  bool is_gpu() const { return gpu >= 0; }
  std::string name() const { return is_gpu() ? "cuda:" + std::to_string(gpu) : "cpu"; }
  // 0 is no limit.
  Processor WithThreadsUpTo(int most) const {
    return {gpu, most > 0 && most < threads ? most : threads};
  }
};

// 0 in a CPU build, and where there is no driver.
int GpuCount();

// Empty for the CPU. Like NCCL, it takes one GPU under two values of NCCL_HOSTID for two.
std::string GpuUuid(const Processor& processor);

// The maker's name for the CPU or the GPU.
std::string ModelName(const Processor& processor);

struct GpuMemory {
  size_t free = 0;
  size_t total = 0;
};

// Bytes, over all processes. Zeros for the CPU, and if CUDA cannot say.
GpuMemory MeasureGpuMemory(const Processor& processor);

// The size of the processor's memory. For the CPU, that is at most the container's limit.
int64_t MemorySize(const Processor& processor);

// Interprets a daemon's --device, --pair and --threads. Without an index, pair N takes GPU N, in
// rotation. Throws std::invalid_argument if there is no such GPU.
Processor ChooseProcessor(const std::string& device, const std::string& pair, int threads);

// Call before any thread starts. By default OpenMP's threads spin for 200 ms after each loop, on
// cores that the sampler and the network need.
void LetIdleThreadsSleep();

}  // namespace cleave
