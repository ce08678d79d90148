#pragma once

// The devices that leave dense algebra to libtorch: the CPU and CUDA GPUs.

#include <c10/core/Device.h>

#include <memory>
#include <span>

#include "worker/devices/device.h"

namespace cleave {

// A base for any device that libtorch supports, which then needs only the graph and element-wise
// kernels of its own.
class TorchDevice : public Device {
 protected:
  // `torch_device` is libtorch's name for `processor`.
  TorchDevice(const Processor& processor, c10::Device torch_device, Rounding rounding)
      : Device(processor), torch_device_(torch_device), rounding_(rounding) {}

  // Runs matrix multiplications and column sums with libtorch, and the rest with RunKernel.
  void RunUnfused(std::span<const Operation> operations);

  virtual void RunKernel(const ElementwiseOperation& kernel) = 0;
  // Called before each multiplication of float32 matrices.
  virtual void AllowTf32(bool /*allowed*/) {}

 private:
  void RunOne(const ElementwiseOperation& kernel) { RunKernel(kernel); }
  void RunOne(const MatMul& gemm);
  void RunOne(const SumOuterProducts& sum);
  void RunOne(const SumRows& sum);
  // out = scale * left * right, plus what `out` holds if `add`.
  void TorchGemm(MatMulOperand left, MatMulOperand right, Matrix out, float scale, bool add,
                 Rounding rounding);

  const c10::Device torch_device_;
  const Rounding rounding_;
};

// The CPU never rounds.
std::unique_ptr<Device> MakeCpuDevice(const Processor& processor);
// Defined only in a CUDA build.
std::unique_ptr<Device> MakeCudaDevice(const Processor& processor, Rounding rounding);

}  // namespace cleave
