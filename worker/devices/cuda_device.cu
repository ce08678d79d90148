// Instantiates every GPU kernel for CUDA.

#include <memory>
#include <optional>

#include "common/device/cuda_grid.cuh"
#include "worker/devices/builtin_devices.h"
#include "worker/devices/cuda_gemm.h"
#include "worker/devices/grid_device.h"

namespace cleave {
namespace {

class CudaDevice final : public GridDevice<CudaGrid> {
 public:
  CudaDevice(const Processor& processor, Rounding rounding) : GridDevice(processor, rounding) {}

 private:
  void Multiply(const Gemm& gemm) override {
    if (!cublas_) cublas_.emplace(processor().index, stream());
    cublas_->Multiply(gemm);
  }

  std::optional<CudaGemm> cublas_;  // A Device that only moves rows needs no workspace.
};

}  // namespace

std::unique_ptr<Device> MakeCudaDevice(const Processor& processor, Rounding rounding) {
  return std::make_unique<CudaDevice>(processor, rounding);
}

}  // namespace cleave
