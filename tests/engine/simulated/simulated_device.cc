// Instantiates every GPU kernel for the simulated GPU.

#include "tests/engine/simulated/simulated_grid.h"
#include "worker/devices/grid_device.h"

namespace cleave {
namespace {

struct PlainGemm {
  static float At(const MatMulOperand& operand, int64_t row, int64_t column) {
    return operand.transposed ? operand.matrix[column][row] : operand.matrix[row][column];
  }

  void operator()(int64_t i) const {
    const int64_t row = i / gemm.out.columns;
    const int64_t column = i % gemm.out.columns;
    float sum = 0;
    for (int64_t k = 0; k < gemm.depth(); ++k) {
      sum += At(gemm.left, row, k) * At(gemm.right, k, column);
    }
    gemm.out[row][column] = gemm.scale * sum + (gemm.add ? gemm.out[row][column] : 0);
  }

  Gemm gemm;
};

class SimulatedDevice final : public GridDevice<SimulatedGrid> {
 public:
  SimulatedDevice(const Processor& processor, Rounding rounding)
      : GridDevice(processor, rounding) {}

 private:
  void Multiply(const Gemm& gemm) override {
    SimulatedGrid(*stream()).ForEachThread(gemm.out.rows * gemm.out.columns, PlainGemm{gemm});
  }
};

}  // namespace

std::unique_ptr<Device> MakeSimulatedDevice(const Processor& processor, Rounding rounding) {
  return std::make_unique<SimulatedDevice>(processor, rounding);
}

}  // namespace cleave
