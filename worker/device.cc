#include "worker/device.h"

#include <ATen/Parallel.h>
#include <ATen/ops/sum.h>

#ifdef CLEAVE_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

#include "worker/tensor_view.h"

namespace cleave {
namespace {

void Product(Factor left, Factor right, Matrix out, float scale, float keep,
             const Processor& processor) {
  const auto view = [&](Factor factor) {
    const at::Tensor tensor = TensorView(factor.matrix, processor);
    return factor.transposed ? tensor.t() : tensor;
  };
  TensorView(out, processor).addmm_(view(left), view(right), keep, scale);
}

}  // namespace

Device::Device(const Processor& processor) : processor_(processor), memory_(MakeMemory(processor)) {
  at::set_num_threads(processor.threads);
#ifdef CLEAVE_WITH_CUDA
  if (processor.is_gpu()) {
    c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromExternal(
        static_cast<cudaStream_t>(memory_->UseStream()), TorchDevice(processor).index()));
  }
#endif
}

Device::~Device() {
#ifdef CLEAVE_WITH_CUDA
  if (processor_.is_gpu()) {
    c10::cuda::setCurrentCUDAStream(
        c10::cuda::getDefaultCUDAStream(TorchDevice(processor_).index()));
  }
#endif
}

void Device::Run(const Operation& operation) {
#ifdef CLEAVE_WITH_CUDA
  if (processor_.is_gpu()) {
    RunOnGpu(operation, *memory_);
    return;
  }
#endif
  RunOnCpu(operation, processor_.threads);
}

void Device::Multiply(Factor left, Factor right, Matrix out, float scale) {
  Product(left, right, out, scale, 0, processor_);
}

void Device::MultiplyAdd(Factor left, Factor right, Matrix out, float scale) {
  Product(left, right, out, scale, 1, processor_);
}

void Device::SumRows(Matrix in, Matrix out) {
  at::Tensor sums = TensorView(out, processor_);
  at::sum_out(sums, TensorView(in, processor_), 0, /*keepdim=*/true);
}

}  // namespace cleave
