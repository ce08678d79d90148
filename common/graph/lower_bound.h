#pragma once

#include <cstdint>

#include "common/device/host_device.h"

namespace cleave {

// std::lower_bound for any device: the first place in [begin, end) of ascending values that holds
// at least `value`, or else `end`.
template <typename T>
CLEAVE_HOST_DEVICE int64_t LowerBound(const T* values, int64_t begin, int64_t end, T value) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (values[middle] < value) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

}  // namespace cleave
