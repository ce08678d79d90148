#include "worker/devices/torch_device.h"

#include <ATen/ops/mm.h>
#include <ATen/ops/sum.h>

#include <variant>

#include "worker/devices/tensor_view.h"

namespace cleave {

void TorchDevice::RunUnfused(std::span<const Operation> operations) {
  for (const Operation& operation : operations) {
    std::visit([this](const auto& own) { RunOne(own); }, operation);
  }
}

void TorchDevice::RunOne(const MatMul& gemm) {
  TorchGemm(gemm.left, gemm.right, gemm.out, gemm.scale, gemm.add,
            gemm.exact ? Rounding::kFp32 : rounding_);
}

void TorchDevice::RunOne(const SumOuterProducts& sum) {
  TorchGemm(Transposed(sum.left), sum.right, sum.out, sum.scale, /*add=*/true, rounding_);
}

void TorchDevice::RunOne(const SumRows& sum) {
  TensorView(sum.out, torch_device_)
      .add_(at::sum(TensorView(sum.in, torch_device_), 0, /*keepdim=*/true));
}

void TorchDevice::TorchGemm(MatMulOperand left, MatMulOperand right, Matrix out, float scale,
                            bool add, Rounding rounding) {
  if (left.matrix.rows == 0) return;
  const auto view = [&](MatMulOperand operand) {
    const at::Tensor tensor = TensorView(operand.matrix, torch_device_);
    return operand.transposed ? tensor.t() : tensor;
  };
  const at::Tensor result = TensorView(out, torch_device_);
  if (rounding != Rounding::kBf16) {
    AllowTf32(rounding == Rounding::kTf32);
    result.addmm_(view(left), view(right), add ? 1 : 0, scale);
    return;
  }
  const at::Tensor product =
      at::mm(view(left).to(at::kBFloat16), view(right).to(at::kBFloat16), at::kFloat);
  (add ? result : result.zero_()).add_(product, scale);
}

}  // namespace cleave
