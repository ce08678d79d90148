// Loads and stores of the first lanes of a vector. Highway's are masked even for a whole vector,
// and a masked store is slow on AMD's CPUs.
//
// It is compiled once for each instruction set, hence the unusual guard. Include it after Highway.
#if defined(CLEAVE_SIMD_LANES_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CLEAVE_SIMD_LANES_H_
#undef CLEAVE_SIMD_LANES_H_
#else
#define CLEAVE_SIMD_LANES_H_
#endif

#include <hwy/highway.h>

#include <cstddef>

HWY_BEFORE_NAMESPACE();
namespace cleave::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The other lanes are zero.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadLanes(Tag d, const hn::TFromD<Tag>* from, size_t count) {
  return HWY_LIKELY(count == hn::Lanes(d)) ? hn::LoadU(d, from) : hn::LoadN(d, from, count);
}

template <typename Tag>
HWY_INLINE void StoreLanes(hn::Vec<Tag> values, Tag d, hn::TFromD<Tag>* to, size_t count) {
  if (HWY_LIKELY(count == hn::Lanes(d))) {
    hn::StoreU(values, d, to);
  } else {
    hn::StoreN(values, d, to, count);
  }
}

}  // namespace cleave::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
