#include "worker/device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/sum.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>

#ifdef CLEAVE_WITH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#endif

#include "worker/tensor_view.h"

namespace cleave {
namespace {

// Weights that overflow a core's cache are better left to a BLAS.
bool HasLargeWeights(const Link& link) {
  constexpr int64_t kMostFloats = int64_t{1} << 18;
  Matrix weights;
  if (const auto* product = std::get_if<Multiply>(&link)) weights = product->right.matrix;
  if (const auto* sum = std::get_if<SumProducts>(&link)) weights = sum->out;
  return weights.rows * weights.columns > kMostFloats;
}

}  // namespace

Rounding RoundingNamed(const std::string& name) {
  if (name == "fp32") return Rounding::kFp32;
  if (name == "tf32") return Rounding::kTf32;
  if (name == "bf16") return Rounding::kBf16;
  throw std::invalid_argument("train.precision '" + name + "' is unknown");
}

Device::Device(const Processor& processor, Rounding rounding)
    : processor_(processor),
      rounding_(rounding),
      memory_(MakeMemory(processor)),
      scratch_(memory_) {
  at::set_num_threads(processor.threads);
#ifdef CLEAVE_WITH_CUDA
  if (processor.is_gpu()) {
    at::globalContext().setAllowTF32CuBLAS(rounding == Rounding::kTf32);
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
    // libtorch keeps its temporaries by stream, and no later job has this one.
    try {
      c10::cuda::CUDACachingAllocator::emptyCache();
    } catch (const std::exception& error) {
      std::cerr << "cannot free libtorch's GPU memory: " << error.what() << '\n';
    }
  }
#endif
}

void Device::RunChain(std::span<const Link> chain) {
  if (!processor_.is_gpu() && std::ranges::none_of(chain, HasLargeWeights)) {
    RunOnCpu(chain, processor_.threads, scratch_);
    return;
  }
  for (const Link& link : chain) std::visit([this](const auto& chosen) { RunAlone(chosen); }, link);
}

void Device::RunAlone(const Operation& operation) {
#ifdef CLEAVE_WITH_CUDA
  if (processor_.is_gpu()) {
    RunOnGpu(operation, *memory_);
    return;
  }
#endif
  Run(operation);
}

void Device::RunAlone(const Multiply& product) {
  Product(product.left, product.right, product.out, product.scale, product.add);
}

void Device::RunAlone(const SumProducts& sum) {
  Product(Transposed(sum.left), sum.right, sum.out, sum.scale, /*add=*/true);
}

void Device::RunAlone(const SumRows& sum) {
  TensorView(sum.out, processor_)
      .add_(at::sum(TensorView(sum.in, processor_), 0, /*keepdim=*/true));
}

void Device::Product(Factor left, Factor right, Matrix out, float scale, bool add) {
  if (left.matrix.rows == 0) return;
  const auto view = [&](Factor factor) {
    const at::Tensor tensor = TensorView(factor.matrix, processor_);
    return factor.transposed ? tensor.t() : tensor;
  };
  const at::Tensor result = TensorView(out, processor_);
  if (!processor_.is_gpu() || rounding_ != Rounding::kBf16) {
    result.addmm_(view(left), view(right), add ? 1 : 0, scale);
    return;
  }
  const at::Tensor product =
      at::mm(view(left).to(at::kBFloat16), view(right).to(at::kBFloat16), at::kFloat);
  (add ? result : result.zero_()).add_(product, scale);
}

}  // namespace cleave
