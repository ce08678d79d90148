#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "sampler_service/cuda/cuda_sampling_grid.cuh"

namespace cleave {
namespace {

// A CUB algorithm is called twice. Given no storage, it only says how much it needs.
template <typename Algorithm>
void RunCub(Array<std::byte>& temporary, const Algorithm& algorithm) {
  size_t bytes = 0;
  CheckCuda(algorithm(nullptr, bytes));
  CheckCuda(algorithm(temporary.Resize(std::max<int64_t>(bytes, 1)), bytes));
}

}  // namespace

void CudaSamplingGrid::ExclusiveScan(int64_t* values, int64_t count) {
  const cudaStream_t stream = handle();
  RunCub(temporary_, [&](void* storage, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(storage, bytes, values, values, count, stream);
  });
}

PairSort::Pairs CudaSamplingGrid::StableSortByKey(const PairSort& sort) {
  if (sort.count == 0) return sort.input;
  const cudaStream_t stream = handle();
  cub::DoubleBuffer<uint32_t> keys(sort.input.keys, sort.spare.keys);
  cub::DoubleBuffer<uint32_t> values(sort.input.values, sort.spare.values);
  RunCub(temporary_, [&](void* storage, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values,
                                           static_cast<uint32_t>(sort.count), /*begin_bit=*/0,
                                           sort.key_bits, stream);
  });
  return {keys.Current(), values.Current()};
}

}  // namespace cleave
