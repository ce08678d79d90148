#pragma once

// The Device of any GPU. Given a Grid (common/device/grid.h), it has the kernels of every operation
// but matrix multiplication, which a subclass supplies.

#include <span>
#include <variant>

#include "worker/devices/device.h"
#include "worker/devices/gemm.h"
#include "worker/kernels/gpu/column_sums.h"
#include "worker/kernels/gpu/elementwise_kernels.h"

namespace cleave {

template <typename Grid>
class GridDevice : public Device {
 public:
  void RunFused(std::span<const Operation> operations) final {
    for (size_t i = 0; i < operations.size(); ++i) {
      if (i + 1 < operations.size() && RunTogether(operations[i], operations[i + 1])) {
        ++i;
      } else {
        std::visit([this](const auto& operation) { RunOne(operation); }, operations[i]);
      }
    }
  }

 protected:
  GridDevice(const Processor& processor, Rounding rounding)
      : Device(processor), grid_(*stream()), rounding_(rounding), scratch_(stream()) {}

  // Queues it on stream(). None of its matrices is empty.
  virtual void Multiply(const Gemm& gemm) = 0;

 private:
  // An activation's gradient and the bias's, which is its sum, take one pass over the rows.
  bool RunTogether(const Operation& first, const Operation& second) {
    const auto* backward = std::get_if<ActivateBackward>(std::get_if<ElementwiseOperation>(&first));
    const auto* sum = std::get_if<SumRows>(&second);
    if (backward == nullptr || sum == nullptr || sum->in != backward->gradient) return false;
    LaunchColumnSums(grid_, *sum, ActivationGradients{*backward}, scratch_);
    return true;
  }

  void RunOne(const ElementwiseOperation& operation) {
    std::visit([this](const auto& chosen) { LaunchElementwise(grid_, chosen, scratch_); },
               operation);
  }
  void RunOne(const SumRows& sum) { LaunchColumnSums(grid_, sum, StoredValues{sum.in}, scratch_); }
  void RunOne(const MatMul& matmul) { RunOne(Gemm::Of(matmul, rounding_)); }
  void RunOne(const SumOuterProducts& sum) { RunOne(Gemm::Of(sum, rounding_)); }
  void RunOne(const Gemm& gemm) {
    if (gemm.out.rows == 0 || gemm.out.columns == 0) return;
    if (gemm.depth() > 0) {
      Multiply(gemm);
    } else if (!gemm.add) {
      LaunchElementwise(grid_, Fill{0, gemm.out}, scratch_);
    }
  }

  const Grid grid_;
  const Rounding rounding_;
  Array<float> scratch_;  // Partial sums, from one kernel to the next.
};

}  // namespace cleave
