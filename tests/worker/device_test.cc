// The products that a device leaves to libtorch: all of a GPU's, and the CPU's with large weights.

#include "worker/device.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/engine/needs_gpu.h"
#include "tests/engine/test_graph.h"

namespace cleave {
namespace {

class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gpu") NeedGpu();
  }
};

TEST_P(DeviceTest, ALargeChainRoundsNoMoreThanItsPrecision) {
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
    Device device({.gpu = GetParam() == "gpu" ? 0 : -1}, RoundingNamed(name));
    Array<float> in(device.memory(), x);
    Array<float> weights(device.memory(), w);
    Array<float> out(device.memory());
    Array<float> gradient(device.memory(), w);
    Array<float> total(device.memory(), std::vector<float>(kOut, 1));
    const Matrix rows = Shape(out, kRows, kOut);
    device.RunChain(
        Chain{Fill{NAN, rows},
              Multiply{Shape(in, kRows, kIn), Transposed(Shape(weights, kOut, kIn)), rows, 0.125},
              SumProducts{rows, Shape(in, kRows, kIn), Shape(gradient, kOut, kIn), 0.5},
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
  }
}

INSTANTIATE_TEST_SUITE_P(, DeviceTest, testing::Values("cpu", "gpu"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
