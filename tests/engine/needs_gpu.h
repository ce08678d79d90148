#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "common/device/processor.h"

namespace cleave {

// Call from SetUp. Without a GPU it skips the test, or fails it if CLEAVE_REQUIRE_GPU is set.
inline void NeedGpu() {
  if (GpuCount() > 0) return;
  ASSERT_EQ(std::getenv("CLEAVE_REQUIRE_GPU"), nullptr) << "this program sees no GPU";
  GTEST_SKIP() << "needs a CUDA build and a GPU";
}

}  // namespace cleave
