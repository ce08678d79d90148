#pragma once

// The formats in which features are stored. All arithmetic on them is in float32.

#include <bit>
#include <cstdint>

#include "common/device/host_device.h"

namespace cleave {

// The numbers are those of the protocol's Precision.
enum class Precision : uint8_t { kFp32 = 0, kFp16 = 1, kBf16 = 2 };

CLEAVE_HOST_DEVICE constexpr int64_t BytesOf(Precision precision) {
  return precision == Precision::kFp32 ? 4 : 2;
}

// Moving a finite fp16's sign, exponent and mantissa to a float's places gives its value divided by
// 2^112, which is the difference between the two formats' exponent biases.
CLEAVE_HOST_DEVICE inline float WidenFp16(uint16_t bits) {
  return std::bit_cast<float>((bits & 0x8000U) << 16 | (bits & 0x7fffU) << 13) * 0x1p112F;
}

CLEAVE_HOST_DEVICE inline float WidenBf16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

}  // namespace cleave
