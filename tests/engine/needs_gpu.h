#pragma once

// For tests that run on a CUDA GPU as well as on the CPU.

#include <gtest/gtest.h>

#include <cstdlib>

#include "common/device/processor.h"

namespace cleave {

// 0 in a build without CUDA.
inline int GpuCount() {
  const DeviceKind* cuda = FindDeviceKind("cuda");
  return cuda == nullptr ? 0 : cuda->Count();
}

// In a build without CUDA it is the CPU either way, so that a fixture can be constructed before its
// SetUp skips the test.
inline Processor CpuOrGpu(bool gpu, int threads, int index = 0) {
  const DeviceKind* cuda = gpu ? FindDeviceKind("cuda") : nullptr;
  return cuda == nullptr ? Processor{&CpuKind(), 0, threads} : Processor{cuda, index, threads};
}

// Call from SetUp. Without a GPU it skips the test, or fails it if CLEAVE_REQUIRE_GPU is set.
inline void NeedGpu() {
  if (GpuCount() > 0) return;
  ASSERT_EQ(std::getenv("CLEAVE_REQUIRE_GPU"), nullptr) << "this program sees no GPU";
  GTEST_SKIP() << "needs a CUDA build and a GPU";
}

}  // namespace cleave
