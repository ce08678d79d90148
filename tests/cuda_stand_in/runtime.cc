// The functions of the CUDA runtime that Cleave and libtorch's process group call. Any other goes
// to the real runtime, which fails for want of a driver.

#include <cuda.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <memory>
#include <utility>

#include "tests/cuda_stand_in/machine.h"

struct CUevent_st {
  int gpu = cleave::stand_in::CurrentGpu();
  std::shared_ptr<bool> reached = std::make_shared<bool>(true);  // For its latest recording.
};

namespace cleave::stand_in {
namespace {

constexpr int64_t kGpuBytes = int64_t{16} << 30;

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t Fail(cudaError_t error) { return last_error = error; }

// What a call returns if it has no complaint of its own.
cudaError_t Outcome() {
  return HasFault("sticky-error") ? Fail(cudaErrorIllegalAddress) : cudaSuccess;
}

cudaError_t Readiness(bool ready) {
  const cudaError_t error = Outcome();
  return error != cudaSuccess || ready ? error : cudaErrorNotReady;
}

bool Exists(const Call& call, int gpu) { return gpu >= 0 && gpu < std::ssize(call->gpus); }

bool IsIdle(cudaStream_t stream) { return stream == nullptr || stream->tasks.empty(); }

cudaError_t LaunchKernel(cudaStream_t stream) {
  Call call;
  ++call->report.activity.kernels;
  call.Queue(stream, [] { return true; });
  const cudaError_t launched = Outcome();
  if (HasFault("bad-kernel")) std::ofstream(FaultFile("sticky-error")).put('\n');
  return launched;
}

// Between the two halves of a <<<...>>> launch.
thread_local cudaStream_t launch_stream = nullptr;

}  // namespace

extern "C" {

// Devices and errors.

cudaError_t cudaGetLastError() {
  Outcome();
  return std::exchange(last_error, cudaSuccess);
}

cudaError_t cudaPeekAtLastError() {
  Outcome();
  return last_error;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(Call()->gpus.size());
  return *count > 0 ? cudaSuccess : Fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = CurrentGpu();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  if (!Exists(Call(), gpu)) return Fail(cudaErrorInvalidDevice);
  CurrentGpu() = gpu;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  const Call call;
  if (!Exists(call, gpu)) return Fail(cudaErrorInvalidDevice);
  *properties = {};
  std::snprintf(properties->name, sizeof(properties->name), "Stand-in GPU");
  properties->uuid.bytes[0] = static_cast<char>(gpu + 1);
  properties->major = call->gpus[gpu].major;
  properties->minor = call->gpus[gpu].minor;
  properties->totalGlobalMem = kGpuBytes;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu) {
  const Call call;
  if (!Exists(call, gpu)) return Fail(cudaErrorInvalidDevice);
  if (attribute == cudaDevAttrComputeCapabilityMajor) {
    *value = call->gpus[gpu].major;
  } else if (attribute == cudaDevAttrComputeCapabilityMinor) {
    *value = call->gpus[gpu].minor;
  } else if (attribute == cudaDevAttrMaxGridDimX) {
    *value = std::numeric_limits<int>::max();
  } else if (attribute == cudaDevAttrMultiProcessorCount) {
    *value = 1;
  } else {
    return Fail(cudaErrorNotSupported);
  }
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  Call().AwaitIdle(CurrentGpu());
  return Outcome();
}

CUresult cuDevicePrimaryCtxGetState(CUdevice /*gpu*/, unsigned* flags, int* active) {
  *flags = 0;
  *active = 1;
  return CUDA_SUCCESS;
}

// Memory. It starts as zeros, so a kernel that is not run leaves a harmless result.

cudaError_t cudaMalloc(void** data, size_t bytes) {
  const Call call;
  if (Outcome() != cudaSuccess) return last_error;
  const auto size = static_cast<int64_t>(bytes);
  if (HasFault("out-of-memory") || call->report.resources.device_bytes + size > kGpuBytes) {
    return Fail(cudaErrorMemoryAllocation);
  }
  *data = nullptr;
  if (bytes == 0) return cudaSuccess;
  *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*data == MAP_FAILED) return Fail(cudaErrorMemoryAllocation);
  call->device_memory[static_cast<std::byte*>(*data)] = bytes;
  call->report.resources.device_bytes += size;
  ++call->report.activity.allocations;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  Call call;
  if (data != nullptr) call.AwaitIdle(CurrentGpu());
  if (Outcome() != cudaSuccess) return last_error;
  const auto allocation = call->device_memory.extract(static_cast<std::byte*>(data));
  if (allocation.empty()) return data == nullptr ? cudaSuccess : Fail(cudaErrorInvalidValue);
  munmap(data, allocation.mapped());
  call->report.resources.device_bytes -= static_cast<int64_t>(allocation.mapped());
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  if (Outcome() != cudaSuccess) return last_error;
  *data = std::calloc(bytes, 1);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* data) {
  std::free(data);
  return Outcome();
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = kGpuBytes - Call()->report.resources.device_bytes;
  *total = kGpuBytes;
  return Outcome();
}

// As with pageable memory, the source is read at once and a copy to the host is waited for.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  Call call;
  if (Outcome() != cudaSuccess) return last_error;
  if (kind == cudaMemcpyDeviceToHost) {
    call.Await([stream] { return IsIdle(stream); });
    std::memcpy(to, from, bytes);
  } else if (kind == cudaMemcpyHostToDevice) {
    call.Queue(stream, [to, copy = std::string(static_cast<const char*>(from), bytes)] {
      return std::memcpy(to, copy.data(), copy.size()) != nullptr;
    });
  } else {
    call.Queue(stream, [=] { return std::memmove(to, from, bytes) != nullptr; });
  }
  return Outcome();
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  Call().Queue(stream, [=] { return std::memset(data, value, bytes) != nullptr; });
  return Outcome();
}

// Streams.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  if (Outcome() != cudaSuccess) return last_error;
  *stream = new CUstream_st{CurrentGpu()};
  ++Call()->report.resources.streams;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -1;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Call call;
  stream->destroyed = true;
  --call->report.resources.streams;
  return Outcome();
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const Call call;
  return Readiness(IsIdle(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  Call().Await([stream] { return IsIdle(stream); });
  return Outcome();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  Call call;
  call.Queue(stream, [reached = event->reached] { return *reached; });
  return Outcome();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return Outcome();
}

// Events.

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  if (Outcome() != cudaSuccess) return last_error;
  *event = new CUevent_st;
  ++Call()->report.resources.events;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Call call;
  delete event;
  --call->report.resources.events;
  return Outcome();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  Call call;
  event->reached = std::make_shared<bool>(false);
  call.Queue(stream, [reached = event->reached] { return *reached = true; });
  return Outcome();
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  Call call;
  if (HasFault("slow-queries")) call.AwaitIdle(event->gpu);
  return Readiness(*event->reached);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Call call;
  call.Await([reached = event->reached] { return *reached; });
  return Outcome();
}

// What CUB asks before it launches a kernel.

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*function*/) {
  const Gpu gpu = Call()->gpus[CurrentGpu()];
  *attributes = {};
  attributes->ptxVersion = attributes->binaryVersion = 10 * gpu.major + gpu.minor;
  return Outcome();
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*function*/,
                                                                   int /*threads*/,
                                                                   size_t /*shared_bytes*/,
                                                                   unsigned /*flags*/) {
  *blocks = 1;
  return Outcome();
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* /*function*/,
                                void** /*arguments*/) {
  return LaunchKernel(launch->stream);
}

// What nvcc makes of a <<<...>>> launch.

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t /*shared_bytes*/,
                                     cudaStream_t stream) {
  Call()->report.activity.last_threads = int64_t{grid.x} * block.x;
  launch_stream = stream;
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* /*grid*/, dim3* /*block*/, size_t* /*shared_bytes*/,
                                       cudaStream_t* stream) {
  *stream = launch_stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* /*function*/) {
  *kernel = nullptr;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t /*kernel*/, dim3 /*grid*/, dim3 /*block*/,
                               void** /*arguments*/, size_t /*shared_bytes*/, cudaStream_t stream) {
  return LaunchKernel(stream);
}

}  // extern "C"
}  // namespace cleave::stand_in
