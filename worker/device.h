#pragma once

#include <memory>

#include "common/graph/memory.h"
#include "worker/kernels/kernels.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// One side of a matrix product.
struct Factor {
  Factor(Matrix untransposed) : matrix(untransposed) {}  // NOLINT(google-explicit-constructor)

  Matrix matrix;
  bool transposed = false;
};

inline Factor Transposed(Matrix matrix) {
  Factor factor(matrix);
  factor.transposed = true;
  return factor;
}

// Everything a model computes with: Cleave's kernels and libtorch's dense algebra, in order, on the
// CPU or on one GPU stream. Only the thread that made it may use it. Failures throw.
class Device {
 public:
  explicit Device(const Processor& processor);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const Processor& processor() const { return processor_; }
  const std::shared_ptr<Memory>& memory() const { return memory_; }

  void Run(const Operation& operation);

  // out = scale * left * right, or with MultiplyAdd, out plus that.
  void Multiply(Factor left, Factor right, Matrix out, float scale = 1);
  void MultiplyAdd(Factor left, Factor right, Matrix out, float scale = 1);

  // `out` is the one row that is the sum of the rows of `in`.
  void SumRows(Matrix in, Matrix out);

 private:
  const Processor processor_;
  const std::shared_ptr<Memory> memory_;
};

}  // namespace cleave
