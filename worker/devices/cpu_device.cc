#include <ATen/Parallel.h>
#include <ATen/ops/sum.h>

#include <algorithm>
#include <variant>

#include "worker/devices/builtin_devices.h"
#include "worker/devices/gemm.h"
#include "worker/devices/tensor_view.h"
#include "worker/kernels/cpu_kernels.h"
#include "worker/kernels/simd_bf16.h"

namespace cleave {
namespace {

// Fusing pays while the weights stay in a core's cache. Larger ones are better left to a BLAS.
bool HasLargeWeights(const Operation& operation) {
  constexpr int64_t kMostCachedFloats = int64_t{1} << 18;
  Matrix weights;
  if (const auto* gemm = std::get_if<MatMul>(&operation)) weights = gemm->right.matrix;
  if (const auto* sum = std::get_if<SumOuterProducts>(&operation)) weights = sum->out;
  return weights.rows * weights.columns > kMostCachedFloats;
}

at::Tensor CpuTensor(MatMulOperand operand) {
  const at::Tensor tensor = TensorView(operand.matrix, c10::kCPU);
  return operand.transposed ? tensor.t() : tensor;
}

void MultiplyWithTorch(const Gemm& gemm) {
  if (gemm.left.matrix.rows == 0) return;
  CpuTensor(gemm.out).addmm_(CpuTensor(gemm.left), CpuTensor(gemm.right), gemm.add ? 1 : 0,
                             gemm.scale);
}

class CpuDevice final : public Device {
 public:
  CpuDevice(const Processor& processor, Rounding rounding)
      : Device(processor),
        in_bf16_(rounding == Rounding::kBf16 && HasFastBf16()),
        scratch_(stream()) {}

  void RunFused(std::span<const Operation> operations) override {
    if (std::ranges::none_of(operations, HasLargeWeights)) {
      RunOnCpu(operations, processor().threads, scratch_, in_bf16_);
      return;
    }
    if (at::get_num_threads() != processor().threads) at::set_num_threads(processor().threads);
    for (const Operation& operation : operations) {
      std::visit([this](const auto& own) { RunUnfused(own); }, operation);
    }
  }

 private:
  void RunUnfused(const ElementwiseOperation& operation) { Run(operation); }
  static void RunUnfused(const MatMul& matmul) {
    MultiplyWithTorch(Gemm::Of(matmul, Rounding::kFp32));
  }
  static void RunUnfused(const SumOuterProducts& sum) {
    MultiplyWithTorch(Gemm::Of(sum, Rounding::kFp32));
  }
  static void RunUnfused(const SumRows& sum) {
    CpuTensor(sum.out).add_(at::sum(CpuTensor(sum.in), 0, /*keepdim=*/true));
  }

  const bool in_bf16_;
  Array<float> scratch_;
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice(const Processor& processor, Rounding rounding) {
  return std::make_unique<CpuDevice>(processor, rounding);
}

}  // namespace cleave
