#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "common/device/array.h"
#include "common/device/cuda_grid.cuh"
#include "sampler_service/gpu/sampling_grid.h"

namespace cleave {

// The Grid of sampling_grid.h for CUDA, with CUB's algorithms.
class CudaSamplingGrid : public CudaGrid {
 public:
  explicit CudaSamplingGrid(const std::shared_ptr<Stream>& stream)
      : CudaGrid(*stream), temporary_(stream) {}

  void ExclusiveScan(int64_t* values, int64_t count);
  PairSort::Pairs StableSortByKey(const PairSort& sort);

 private:
  Array<std::byte> temporary_;  // CUB's temporary storage.
};

}  // namespace cleave
