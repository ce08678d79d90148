#pragma once

#include <cublasLt.h>

#include <cstddef>
#include <memory>

#include "common/device/array.h"
#include "worker/devices/gemm.h"

namespace cleave {

// Matrix multiplication by cuBLASLt, on one stream. Operands stay float32 in memory and are rounded
// inside its kernel, so every precision takes one call. It owns its workspace, where libtorch would
// keep one for every stream that it has ever seen.
class CudaGemm {
 public:
  CudaGemm(int gpu, const std::shared_ptr<Stream>& stream);

  // Queues it. None of its matrices may be empty.
  void Multiply(const Gemm& gemm);

 private:
  const std::shared_ptr<Stream> stream_;
  const bool can_round_;  // TF32 and bf16 came with Ampere.
  const std::shared_ptr<cublasLtContext> handle_;
  Array<std::byte> workspace_;  // Freed first, which waits for the work that uses the handle.
};

}  // namespace cleave
