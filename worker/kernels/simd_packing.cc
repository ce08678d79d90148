// Highway compiles this file once for each instruction set, and picks among them at run time.

#include "worker/kernels/simd_packing.h"

#include <algorithm>
#include <bit>

#include "common/graph/divide_up.h"
#include "worker/kernels/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/simd_packing.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

#include "worker/kernels/simd_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace cleave::HWY_NAMESPACE {
namespace {

// Values are handled as integers, since they may be pairs of bfloat16 that are no valid float.
using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;

constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int64_t kGroup = 32;

int64_t PackGroups(std::span<const float> values, uint32_t* words) {
  const Words d;
  const int64_t count = std::ssize(values);
  uint32_t* next = words;
  for (int64_t group = 0; group < count; group += kGroup) {
    uint32_t* const bitmap = next++;
    uint32_t bits = 0;
    for (int64_t at = group; at < std::min(group + kGroup, count); at += kLanes) {
      const auto value =
          hn::BitCast(d, LoadLanes(Floats(), values.data() + at, std::min(kLanes, count - at)));
      const auto kept = hn::Ne(hn::ShiftLeft<1>(value), hn::Zero(d));
      hn::StoreU(hn::Compress(value, kept), d, next);
      next += hn::CountTrue(d, kept);
      bits |= static_cast<uint32_t>(hn::BitsFromMask(d, kept)) << (at - group);
    }
    *bitmap = bits;
  }
  return next - words;
}

void UnpackGroups(const uint32_t* words, std::span<float> values) {
  const Words d;
  const auto lane_bits = hn::Shl(hn::Set(d, 1), hn::Iota(d, 0));
  const int64_t count = std::ssize(values);
  for (int64_t group = 0; group < count; group += kGroup) {
    uint32_t bits = *words++;
    for (int64_t at = group; at < std::min(group + kGroup, count); at += kLanes, bits >>= kLanes) {
      const auto kept = hn::TestBit(hn::Set(d, bits), lane_bits);
      StoreLanes(hn::BitCast(Floats(), hn::Expand(hn::LoadU(d, words), kept)), Floats(),
                 values.data() + at, std::min(kLanes, count - at));
      words += hn::CountTrue(d, kept);
    }
  }
}

int64_t CapacityFor(int64_t values) { return values + DivideUp(values, kGroup) + kLanes; }

}  // namespace
}  // namespace cleave::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cleave {

HWY_EXPORT(PackGroups);
HWY_EXPORT(UnpackGroups);
HWY_EXPORT(CapacityFor);

bool PaysToPack(std::span<const float> values) {
  constexpr double kLeastZeros = 0.4;
  constexpr uint64_t kSamples = 256;
  // Steps of a large prime visit every column, whatever the width of the rows.
  constexpr uint64_t kStep = 2'654'435'761;
  if (values.empty()) return false;
  int zeros = 0;
  for (uint64_t i = 0; i < kSamples; ++i) {
    if (std::bit_cast<uint32_t>(values[i * kStep % values.size()]) << 1 == 0) ++zeros;
  }
  return zeros >= kLeastZeros * kSamples;
}

int64_t PackingCapacity(int64_t values) { return HWY_DYNAMIC_DISPATCH(CapacityFor)(values); }

int64_t PackNonzeros(std::span<const float> values, uint32_t* words) {
  return HWY_DYNAMIC_DISPATCH(PackGroups)(values, words);
}

void UnpackNonzeros(const uint32_t* words, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(UnpackGroups)(words, values);
}

}  // namespace cleave
#endif
