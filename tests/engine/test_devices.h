#pragma once

// For tests that run on several kinds of device. Their parameter names one: "gpu" is CUDA,
// "simulated" is simulated_gpu.h, "sycl" is SYCL, and any other name stands for the CPU.

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "common/device/processor.h"
#include "tests/engine/simulated/simulated_gpu.h"
#include "worker/devices/device.h"

namespace cleave {

// Null if this build lacks it.
inline const DeviceKind* TestedKind(const std::string& name) {
  if (name == "simulated") return &SimulatedKind();
  if (name != "gpu" && name != "sycl") return &CpuKind();
  return FindDeviceKind(name == "gpu" ? "cuda" : name, WorkerDeviceKinds());
}

// Without such a device it is the CPU, so that a fixture can be constructed before its SetUp skips
// the test. Indices take the devices in rotation.
inline Processor TestedProcessor(const std::string& name, int threads, int index = 0) {
  const DeviceKind* kind = TestedKind(name);
  if (kind == nullptr || kind->Count() == 0) return {&CpuKind(), 0, threads};
  return {kind, index % kind->Count(), threads};
}

// Call from SetUp. Without such a device it skips the test, or fails it if CLEAVE_REQUIRE_GPU or
// CLEAVE_REQUIRE_SYCL is set.
inline void NeedDevice(const std::string& name) {
  const DeviceKind* kind = TestedKind(name);
  if (kind != nullptr && kind->Count() > 0) return;
  const bool sycl = name == "sycl";
  ASSERT_EQ(std::getenv(sycl ? "CLEAVE_REQUIRE_SYCL" : "CLEAVE_REQUIRE_GPU"), nullptr)
      << "this program sees no such device";
  GTEST_SKIP() << (sycl ? "needs a SYCL build and device" : "needs a CUDA build and a GPU");
}

}  // namespace cleave
