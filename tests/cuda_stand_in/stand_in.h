#pragma once

// A stand-in for the CUDA runtime, cuBLASLt and NCCL, for testing faults on a machine without a
// GPU. It is a shared library that defines their functions, and is linked first or put in
// LD_PRELOAD. Cleave's CUDA code and the real libtorch run on top of it, unchanged.
//
// Device memory is the host's. Copies, matrix multiplications and collectives are carried out, in
// each stream's order, but kernels are not run. nccl.cc says how collectives fail. It follows the
// libraries' manuals, so it cannot show that the real ones behave as those say.
//
//   CLEAVE_STAND_IN_FOLDER  An empty folder, which the processes of one test share. Required.
//   CLEAVE_STAND_IN_GPUS    Each GPU's compute capability, as in "8.0 7.5". By default there are
//                           four of 8.0.
//
// A process has a fault while a file named FAULT-PID is in that folder:
//
//   sticky-error   Every call fails, as after a kernel's illegal memory access.
//   bad-kernel     The next kernel causes that error.
//   out-of-memory  Every allocation of device memory fails.
//   one-node       NCCL does not report that a peer has closed, as over NVLink or shared memory.
//   slow-queries   cudaEventQuery blocks until its GPU is idle, as it can behind another call.

#include <cublas_api.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace cleave::stand_in {

// What the process holds now.
struct Resources {
  bool operator==(const Resources&) const = default;

  int64_t device_bytes = 0;
  int64_t streams = 0;
  int64_t events = 0;
  int64_t cublas_objects = 0;  // Handles and descriptors.
  int64_t communicators = 0;
};

// What it has done so far.
struct Activity {
  int64_t allocations = 0;
  int64_t kernels = 0;
  int64_t last_threads = 0;  // Of the latest <<<...>>> launch.
  int64_t gemms = 0;
  cublasComputeType_t last_compute_type = CUBLAS_COMPUTE_32F;
};

struct Report {
  Resources resources;
  Activity activity;
  int blocked_threads = 0;           // In a CUDA or NCCL call that waits.
  int unqueued_launches = 0;         // NCCL calls whose kernels are not yet on their streams.
  std::vector<std::string> misuses;  // Calls that the real libraries forbid. Also printed.
};

Report CurrentReport();
// Replaces the GPUs, as CLEAVE_STAND_IN_GPUS would, and forgets the misuses.
void Reset(const std::string& gpus);
std::filesystem::path FaultFile(const std::string& fault);

}  // namespace cleave::stand_in
