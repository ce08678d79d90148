#pragma once

// The kernels are compiled for SSE2, AVX2 and AVX-512. The instruction sets below add nothing that
// they use, and would only lengthen the build. Include this before Highway.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
