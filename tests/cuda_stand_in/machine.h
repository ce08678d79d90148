#pragma once

// The state that the stand-in's CUDA, cuBLASLt and NCCL share. There are no threads behind it:
// every call first lets each stream run as far as it can.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "tests/cuda_stand_in/stand_in.h"

// What a cudaStream_t points to. It is never freed, so that a late use can be reported.
struct CUstream_st {
  int gpu = 0;
  bool destroyed = false;
  std::deque<std::function<bool()>> tasks = {};  // Each is called until it returns true.
};

namespace cleave::stand_in {

struct Gpu {
  int major = 0;
  int minor = 0;
};

struct Machine {
  std::mutex mutex;
  std::vector<Gpu> gpus;
  std::map<const std::byte*, size_t> device_memory;  // Each allocation's size.
  std::set<cudaStream_t> busy_streams;
  Report report;
};

// The calling thread's, as cudaSetDevice sets it.
int& CurrentGpu();
std::filesystem::path SharedFolder();
bool HasFault(const std::string& fault);

// Exclusive access to the machine, for the length of one API call.
class Call {
 public:
  Call();

  Machine* operator->() const { return &machine_; }

  // The null stream runs its tasks at once.
  void Queue(cudaStream_t stream, std::function<bool()> task);
  // Lets other calls in until `done`, or until a sticky error.
  void Await(const std::function<bool()>& done);
  void AwaitIdle(int gpu);

  void Misuse(const std::string& what);
  bool IsDeviceMemory(const void* data, size_t bytes) const;

 private:
  void RunStreams();

  Machine& machine_;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace cleave::stand_in
