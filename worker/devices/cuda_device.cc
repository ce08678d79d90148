#include <ATen/Context.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <iostream>
#include <variant>

#include "worker/devices/cuda_torch.h"
#include "worker/devices/torch_device.h"
#include "worker/kernels/cuda_kernels.h"

namespace cleave {
namespace {

class CudaDevice final : public TorchDevice {
 public:
  CudaDevice(const Processor& processor, Rounding rounding)
      : TorchDevice(processor, TorchGpu(processor), rounding) {}

  ~CudaDevice() override {
    try {
      c10::cuda::setCurrentCUDAStream(
          c10::cuda::getDefaultCUDAStream(TorchGpu(processor()).index()));
      // libtorch caches its temporaries by stream, and no later job will have this one.
      c10::cuda::CUDACachingAllocator::emptyCache();
    } catch (const std::exception& error) {
      std::cerr << "cannot free libtorch's GPU memory: " << error.what() << '\n';
    }
  }

  void RunFused(std::span<const Operation> operations) override {
    // A Device that only loads rows must leave libtorch pointed at the one that computes.
    if (std::ranges::any_of(operations, NeedsTorch)) UseTorchStream(*this);
    RunUnfused(operations);
  }

 private:
  static bool NeedsTorch(const Operation& operation) {
    return !std::holds_alternative<ElementwiseOperation>(operation);
  }

  void RunKernel(const ElementwiseOperation& kernel) override { RunOnCuda(kernel, *stream()); }
  void AllowTf32(bool allowed) override { at::globalContext().setAllowTF32CuBLAS(allowed); }
};

}  // namespace

std::unique_ptr<Device> MakeCudaDevice(const Processor& processor, Rounding rounding) {
  return std::make_unique<CudaDevice>(processor, rounding);
}

}  // namespace cleave
