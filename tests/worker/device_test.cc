// The contracts of Stream and Device, but for the kernels' values, on every kind of device.

#include "worker/devices/device.h"

#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "common/device/array.h"
#include "tests/engine/test_devices.h"
#include "tests/engine/test_graph.h"
#include "worker/devices/rates.h"

namespace cleave {
namespace {

TEST(DeviceKinds, AutoTakesTheFirstKindAndPairsTakeItsDevicesInRotation) {
  std::vector<const DeviceKind*> kinds = WorkerDeviceKinds();
  kinds.insert(kinds.begin(), &SimulatedKind());
  EXPECT_EQ(ChooseProcessor("auto", "3", 1, kinds).name(), "simulated:1");
  EXPECT_FALSE(ChooseProcessor("auto", "", 1, kinds).capabilities().is_host);
  EXPECT_EQ(ChooseProcessor("cpu", "3", 1, kinds).name(), "cpu");
}

TEST(SimulatedGpuDeathTest, TheHostCannotTouchItsMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Array<float> values(SimulatedKind().MakeStream(0), std::vector<float>{1});
  EXPECT_DEATH(*static_cast<volatile float*>(values.data()) = 2, "");
}

TEST(SimulatedGpu, RunsNothingBeforeItMust) {
  const Processor processor = TestedProcessor("simulated", 1);
  const auto device = MakeDevice(processor);
  Array<float> pinned(MakePinnedAllocator(processor), std::vector<float>{0, 0});
  const Matrix both = Shape(pinned, 2, 1);
  device->Run(Fill{1, both.Rows(0, 1)});
  const Event between = device->stream()->RecordEvent();
  device->Run(Fill{2, both.Rows(1, 1)});
  EXPECT_EQ(pinned.ToHost(), (std::vector<float>{0, 0}));
  device->stream()->SynchronizeEvent(between);
  EXPECT_EQ(pinned.ToHost(), (std::vector<float>{1, 0}));
}

class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { NeedDevice(GetParam()); }

  static Processor processor() { return TestedProcessor(GetParam(), /*threads=*/2); }

  static constexpr int64_t kLong = 1 << 22;  // Enough that a GPU is still at it after the call.
};

TEST_P(DeviceTest, CopiesFollowTheStreamsEarlierWork) {
  const auto device = MakeDevice(processor());
  Array<float> values(device->stream());
  device->Run(Fill{7, Shape(values, 1, kLong)});
  const std::vector<float> patch = {1, 2};
  device->stream()->CopyIn(values.data() + kLong - 2, patch.data(), 2 * sizeof(float));
  EXPECT_EQ(values.ToHost(kLong - 3, 3), (std::vector<float>{7, 1, 2}));
  device->stream()->CopyOut(nullptr, nullptr, 0);
}

TEST_P(DeviceTest, AQueuedCopyTakesItsTurnAndKeepsItsSource) {
  const auto device = MakeDevice(processor());
  Array<float> values(device->stream());
  device->Run(Fill{7, Shape(values, 1, kLong)});
  float patch = 1;
  device->stream()->QueueCopyIn(values.data() + kLong - 1, &patch, sizeof(patch));
  patch = 2;
  device->stream()->QueueCopyIn(values.data() + kLong - 3, &patch, sizeof(patch));
  EXPECT_EQ(values.ToHost(kLong - 3, 3), (std::vector<float>{2, 7, 1}));
}

TEST_P(DeviceTest, AnEventOrdersTwoStreamsAndTheHost) {
  const auto first = MakeDevice(processor());
  const auto second = MakeDevice(processor());
  Array<float> values(first->stream());
  Array<float> seen(MakePinnedAllocator(processor()), std::vector<float>{0});
  const Matrix all = Shape(values, kLong, 1);
  for (const float value : {3.0F, 4.0F}) {
    first->Run(Fill{value, all});
    second->stream()->WaitEvent(first->stream()->RecordEvent());
    second->Run(GatherRows{SourceRows::Of(all), nullptr, kLong - 1, {seen.data(), 1, 1, 1}});
    first->stream()->SynchronizeEvent(second->stream()->RecordEvent());
    EXPECT_EQ(*seen.data(), value);
  }
}

TEST_P(DeviceTest, ThreadsMayTakeTurns) {
  const auto device = MakeDevice(processor());
  Array<float> values(device->stream(), std::vector<float>{2, 0});
  const Matrix both = Shape(values, 2, 1);
  const Operation square =
      MatMul{both.Rows(0, 1), both.Rows(0, 1), both.Rows(1, 1), 1, /*add=*/true};
  std::jthread([&] { device->Run(square); }).join();
  device->Run(square);
  EXPECT_EQ(values.ToHost(), (std::vector<float>{2, 8}));
}

TEST_P(DeviceTest, AFailedAllocationThrowsAndHarmsNothing) {
  const auto device = MakeDevice(processor());
  Array<float> values(device->stream());
  EXPECT_THROW(values.Resize(int64_t{1} << 50), std::runtime_error);
  device->Run(Fill{5, Shape(values, 1, 1)});
  EXPECT_EQ(values.ToHost(), std::vector<float>{5});
}

// Multiplications this large are left to a BLAS, on the CPU too.
TEST_P(DeviceTest, LargeMatMulsRoundNoMoreThanTheirPrecision) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kIn = 700;
  constexpr int64_t kOut = 400;
  const std::vector<float> x = RandomValues(kRows * kIn, 1);
  const std::vector<float> w = RandomValues(kOut * kIn, 2);
  std::vector<double> y(kRows * kOut);
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    for (int64_t k = 0; k < kIn; ++k) y[i] += 0.125 * x[i / kOut * kIn + k] * w[i % kOut * kIn + k];
  }
  for (const auto& [name, error] : {std::pair("bf16", 5e-2), {"tf32", 1e-2}, {"fp32", 2e-5}}) {
    const std::unique_ptr<Device> owned = MakeDevice(processor(), RoundingNamed(name));
    Device& device = *owned;
    Array<float> in(device.stream(), x);
    Array<float> weights(device.stream(), w);
    Array<float> out(device.stream());
    Array<float> gradient(device.stream(), w);
    Array<float> total(device.stream(), std::vector<float>(kOut, 1));
    const Matrix rows = Shape(out, kRows, kOut);
    device.RunFused(FusedOperations{
        Fill{NAN, rows},
        MatMul{Shape(in, kRows, kIn), Transposed(Shape(weights, kOut, kIn)), rows, 0.125},
        SumOuterProducts{rows, Shape(in, kRows, kIn), Shape(gradient, kOut, kIn), 0.5},
        SumRows{rows, Shape(total, 1, kOut)}});
    const double tolerance = GetParam() == "gpu" ? error : 2e-5;
    const std::vector<float> gradients = gradient.ToHost();
    const std::vector<float> totals = total.ToHost();
    for (int64_t i = 0; i < kOut; ++i) {
      EXPECT_NEAR(totals[i], 1 + y[i] + y[kOut + i] + y[2 * kOut + i], tolerance) << name;
      double expected = w[i * kIn + i];
      for (int64_t row = 0; row < kRows; ++row)
        expected += 0.5 * y[row * kOut + i] * x[row * kIn + i];
      EXPECT_NEAR(gradients[i * kIn + i], expected, tolerance) << name;
    }
    device.RunFused(
        FusedOperations{MatMul{Shape(in, kRows, kIn), Transposed(Shape(weights, kOut, kIn)), rows,
                               0.125, /*add=*/false, /*exact=*/true}});
    for (size_t i = 0; const float value : out.ToHost()) EXPECT_NEAR(value, y[i++], 2e-5) << name;
  }
}

TEST_P(DeviceTest, MeasuresItsRates) {
  if (GetParam() == "simulated") GTEST_SKIP() << "is too slow for a GPU's trial";
  const ComputeRates rates = MeasureRates(*MakeDevice(processor()));
  EXPECT_GT(rates.operations_per_second, 0);
  EXPECT_GT(rates.bytes_per_second, 0);
}

INSTANTIATE_TEST_SUITE_P(, DeviceTest, testing::Values("cpu", "simulated", "gpu", "sycl"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
