#include <ATen/Parallel.h>

#include <algorithm>
#include <variant>

#include "worker/devices/torch_device.h"
#include "worker/kernels/cpu_kernels.h"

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

class CpuDevice final : public TorchDevice {
 public:
  explicit CpuDevice(const Processor& processor)
      : TorchDevice(processor, c10::kCPU, Rounding::kFp32), scratch_(stream()) {}

  void RunFused(std::span<const Operation> operations) override {
    if (std::ranges::none_of(operations, HasLargeWeights)) {
      RunOnCpu(operations, processor().threads, scratch_);
      return;
    }
    if (at::get_num_threads() != processor().threads) at::set_num_threads(processor().threads);
    RunUnfused(operations);
  }

 private:
  void RunKernel(const ElementwiseOperation& kernel) override { Run(kernel); }

  Array<float> scratch_;
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice(const Processor& processor) {
  return std::make_unique<CpuDevice>(processor);
}

}  // namespace cleave
