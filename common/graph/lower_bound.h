#pragma once

#include <cstdint>

#include "common/device/host_device.h"

namespace cleave {

// The first place in [begin, end) of ascending values that holds at least `value`.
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
