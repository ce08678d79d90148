#pragma once

// std::countr_zero and std::popcount for any device.

#include <bit>
#include <cstdint>

#include "common/device/host_device.h"

namespace cleave {

CLEAVE_HOST_DEVICE inline int LowestSetBit(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(bits)) - 1;
#else
  return std::countr_zero(bits);
#endif
}

CLEAVE_HOST_DEVICE inline int CountSetBits(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __popcll(bits);
#else
  return std::popcount(bits);
#endif
}

CLEAVE_HOST_DEVICE inline int CountSetBitsBelow(uint64_t bits, int place) {
  return CountSetBits(bits & ((uint64_t{1} << place) - 1));
}

}  // namespace cleave
