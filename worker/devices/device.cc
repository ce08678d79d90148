#include "worker/devices/device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/sum.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>

#ifdef CLEAVE_WITH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#endif

#include "worker/devices/tensor_view.h"

namespace cleave {
namespace {

// Runs a chain a link at a time, with libtorch's dense algebra.
class TorchAlgebra : public Device {
 protected:
  TorchAlgebra(const Processor& processor, Rounding rounding)
      : Device(processor), rounding_(rounding) {}

  void RunEach(std::span<const Link> chain) {
    for (const Link& link : chain) std::visit([this](const auto& own) { RunAlone(own); }, link);
  }
  virtual void RunKernel(const Operation& operation) = 0;

  const Rounding rounding_;

 private:
  void RunAlone(const Operation& operation) { RunKernel(operation); }
  void RunAlone(const Multiply& product) {
    Product(product.left, product.right, product.out, product.scale, product.add,
            product.exact ? Rounding::kFp32 : rounding_);
  }
  void RunAlone(const SumProducts& sum) {
    Product(Transposed(sum.left), sum.right, sum.out, sum.scale, /*add=*/true, rounding_);
  }
  void RunAlone(const SumRows& sum) {
    TensorView(sum.out, processor())
        .add_(at::sum(TensorView(sum.in, processor()), 0, /*keepdim=*/true));
  }

  void Product(Factor left, Factor right, Matrix out, float scale, bool add, Rounding rounding) {
    if (left.matrix.rows == 0) return;
    const auto view = [&](Factor factor) {
      const at::Tensor tensor = TensorView(factor.matrix, processor());
      return factor.transposed ? tensor.t() : tensor;
    };
    const at::Tensor result = TensorView(out, processor());
    if (rounding != Rounding::kBf16) {
      if (processor().is_gpu()) at::globalContext().setAllowTF32CuBLAS(rounding == Rounding::kTf32);
      result.addmm_(view(left), view(right), add ? 1 : 0, scale);
      return;
    }
    const at::Tensor product =
        at::mm(view(left).to(at::kBFloat16), view(right).to(at::kBFloat16), at::kFloat);
    (add ? result : result.zero_()).add_(product, scale);
  }
};

class CpuDevice final : public TorchAlgebra {
 public:
  explicit CpuDevice(const Processor& processor)
      : TorchAlgebra(processor, Rounding::kFp32), scratch_(stream()) {}

  void RunChain(std::span<const Link> chain) override {
    if (std::ranges::none_of(chain, HasLargeWeights)) {
      RunOnCpu(chain, processor().threads, scratch_);
      return;
    }
    if (at::get_num_threads() != processor().threads) at::set_num_threads(processor().threads);
    RunEach(chain);
  }

 private:
  // Weights that overflow a core's cache are better left to a BLAS.
  static bool HasLargeWeights(const Link& link) {
    constexpr int64_t kMostFloats = int64_t{1} << 18;
    Matrix weights;
    if (const auto* product = std::get_if<Multiply>(&link)) weights = product->right.matrix;
    if (const auto* sum = std::get_if<SumProducts>(&link)) weights = sum->out;
    return weights.rows * weights.columns > kMostFloats;
  }

  void RunKernel(const Operation& operation) override { Run(operation); }

  Array<float> scratch_;
};

#ifdef CLEAVE_WITH_CUDA
class CudaDevice final : public TorchAlgebra {
 public:
  CudaDevice(const Processor& processor, Rounding rounding) : TorchAlgebra(processor, rounding) {}

  ~CudaDevice() override {
    try {
      c10::cuda::setCurrentCUDAStream(
          c10::cuda::getDefaultCUDAStream(TorchDevice(processor()).index()));
      // libtorch keeps its temporaries by stream, and no later job has this one.
      c10::cuda::CUDACachingAllocator::emptyCache();
    } catch (const std::exception& error) {
      std::cerr << "cannot free libtorch's GPU memory: " << error.what() << '\n';
    }
  }

  void RunChain(std::span<const Link> chain) override {
    // A stream that only loads rows leaves libtorch's settings to the one that computes.
    if (!std::ranges::all_of(chain, [](const Link& link) { return link.index() == 0; })) {
      UseTorchStream(*this);
    }
    RunEach(chain);
  }

 private:
  void RunKernel(const Operation& operation) override { RunOnGpu(operation, *stream()); }
};
#endif

}  // namespace

Rounding RoundingNamed(const std::string& name) {
  if (name == "fp32") return Rounding::kFp32;
  if (name == "tf32") return Rounding::kTf32;
  if (name == "bf16") return Rounding::kBf16;
  throw std::invalid_argument("train.precision '" + name + "' is unknown");
}

std::unique_ptr<Device> MakeDevice(const Processor& processor, [[maybe_unused]] Rounding rounding) {
#ifdef CLEAVE_WITH_CUDA
  if (processor.is_gpu()) return std::make_unique<CudaDevice>(processor, rounding);
#endif
  return std::make_unique<CpuDevice>(processor);
}

}  // namespace cleave
