// The CUDA Device and its kind, on the stand-in.

#include <cmath>
#include <stdexcept>
#include <vector>

#include "tests/cuda_stand_in/fixture.h"
#include "worker/devices/device.h"
#include "worker/devices/rates.h"

namespace cleave {
namespace {

using stand_in::CurrentReport;
using testing::HasSubstr;
using testing::ThrowsMessage;

// A matrix of small whole numbers, whose products are exact. It is a view that starts `margin`
// columns into a wider one, so that its rows are neither contiguous nor aligned.
class TestMatrix {
 public:
  TestMatrix(const Device& device, int64_t rows, int64_t columns, int64_t margin)
      : margin_(margin),
        stride_(columns + 2 * margin),
        host_(rows * stride_),
        own_(device.stream()) {
    for (int64_t i = 0; i < std::ssize(host_); ++i) host_[i] = (i * i + rows) % 11 - 5;
    own_.Assign(host_);
    view_ = Matrix{own_.data(), rows, stride_, stride_}.Columns(margin, columns);
  }

  Matrix view() const { return view_; }
  // The host's copy, which the device does not change.
  float& operator()(int64_t row, int64_t column) { return host_[row * stride_ + margin_ + column]; }
  void Upload() { own_.Assign(host_); }
  void ExpectCopiesEqual() const { EXPECT_EQ(own_.ToHost(), host_); }

 private:
  const int64_t margin_;
  const int64_t stride_;
  std::vector<float> host_;
  Array<float> own_;
  Matrix view_;
};

struct GemmShape {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t margin;
};
constexpr GemmShape kGemmShapes[] = {{5, 7, 3, 0}, {5, 7, 3, 1}, {4, 4, 4, 2},
                                     {1, 6, 2, 0}, {6, 1, 2, 3}, {3, 2, 1, 1}};

void CheckMatMul(Device& device, GemmShape shape, bool transposed, bool add) {
  constexpr float kScale = 0.5;
  const auto [rows, depth, columns, margin] = shape;
  TestMatrix left(device, rows, depth, margin);
  TestMatrix right(device, transposed ? columns : depth, transposed ? depth : columns, margin);
  TestMatrix out(device, rows, columns, margin);
  if (!add) out(0, 0) = NAN;
  out.Upload();
  device.Run(MatMul{left.view(), transposed ? Transposed(right.view()) : right.view(), out.view(),
                    kScale, add});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      if (!add) out(row, column) = 0;
      for (int64_t k = 0; k < depth; ++k) {
        out(row, column) +=
            kScale * left(row, k) * (transposed ? right(column, k) : right(k, column));
      }
    }
  }
  out.ExpectCopiesEqual();
}

void CheckOneMatMul(Device& device) { CheckMatMul(device, kGemmShapes[0], false, false); }

using CudaDeviceTest = StandInTest;

TEST_F(CudaDeviceTest, MatMulAgreesWithPlainLoops) {
  const auto device = MakeDevice(Gpu(1));
  for (const GemmShape shape : kGemmShapes) {
    for (const bool transposed : {false, true}) {
      for (const bool add : {false, true}) CheckMatMul(*device, shape, transposed, add);
    }
  }
}

TEST_F(CudaDeviceTest, SumOuterProductsAgreesWithPlainLoops) {
  constexpr float kScale = -2;
  const auto device = MakeDevice(Gpu(1));
  for (const auto [rows, depth, columns, margin] : kGemmShapes) {
    TestMatrix left(*device, depth, rows, margin);
    TestMatrix right(*device, depth, columns, margin);
    TestMatrix out(*device, rows, columns, margin);
    device->Run(SumOuterProducts{left.view(), right.view(), out.view(), kScale});
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          out(row, column) += kScale * left(k, row) * right(k, column);
        }
      }
    }
    out.ExpectCopiesEqual();
  }
}

TEST_F(CudaDeviceTest, EachPrecisionTakesOneCallAndNoAllocation) {
  for (const auto& [rounding, type] : {std::pair{Rounding::kFp32, CUBLAS_COMPUTE_32F},
                                       {Rounding::kTf32, CUBLAS_COMPUTE_32F_FAST_TF32},
                                       {Rounding::kBf16, CUBLAS_COMPUTE_32F_FAST_16BF}}) {
    const auto device = MakeDevice(Gpu(0), rounding);
    const TestMatrix in(*device, 4, 4, 0);
    const TestMatrix out(*device, 4, 4, 0);
    device->Run(MatMul{.left = in.view(), .right = in.view(), .out = out.view(), .exact = true});
    const stand_in::Activity before = CurrentReport().activity;
    EXPECT_EQ(before.last_compute_type, CUBLAS_COMPUTE_32F);

    device->Run(MatMul{.left = in.view(), .right = in.view(), .out = out.view(), .add = true});
    const stand_in::Activity after = CurrentReport().activity;
    EXPECT_EQ(after.last_compute_type, type);
    EXPECT_EQ(after.gemms, before.gemms + 1);
    EXPECT_EQ(after.kernels, before.kernels);
    EXPECT_EQ(after.allocations, before.allocations);
  }
}

// The stand-in runs no kernel, so nothing reads the rows.
TEST_F(CudaDeviceTest, LoadingFromPinnedMemoryLeavesMostOfTheGpuFree) {
  constexpr int64_t kRows = 1 << 20;
  const auto device = MakeDevice(Gpu(0));
  Array<float> out(device->stream());
  const auto threads_with = [&](const std::byte* pinned) {
    LoadRows load = {};
    load.stored.far = pinned;
    load.out = Shape(out, kRows, 1);
    device->Run(load);
    return CurrentReport().activity.last_threads;
  };
  constexpr std::byte kPinned = {};
  EXPECT_EQ(threads_with(nullptr), kRows);
  EXPECT_EQ(threads_with(&kPinned), 16384);
}

TEST_F(CudaDeviceTest, DevicesLeaveNothingBehind) {
  const stand_in::Resources before = CurrentReport().resources;
  for (int job = 0; job < 20; ++job) {
    const auto device = MakeDevice(Gpu(job % 2), Rounding::kBf16);
    CheckOneMatMul(*device);
    device->stream()->SynchronizeEvent(device->stream()->RecordEvent());
    ASSERT_NE(CurrentReport().resources, before);
  }
  EXPECT_EQ(CurrentReport().resources, before);
}

TEST_F(CudaDeviceTest, ATuringGpuMultipliesInFloat32) {
  stand_in::Reset("7.5");
  const Processor t4 = ChooseProcessor("auto", "", 1);
  ASSERT_EQ(t4.name(), "cuda:0");
  EXPECT_GT(MeasureRates(*MakeDevice(t4)).operations_per_second, 0);
  for (const Rounding rounding : {Rounding::kTf32, Rounding::kBf16}) {
    CheckOneMatMul(*MakeDevice(t4, rounding));
  }
}

TEST_F(CudaDeviceTest, AnOlderGpuIsPassedOverOrRefusedByName) {
  stand_in::Reset("7.0");
  EXPECT_EQ(ChooseProcessor("auto", "", 1).name(), "cpu");
  EXPECT_THAT([] { ChooseProcessor("cuda", "", 1); },
              ThrowsMessage<std::invalid_argument>(HasSubstr(
                  "cuda:0, Stand-in GPU, has compute capability 7.0, and Cleave needs 7.5")));

  stand_in::Reset("9.0 6.1 8.0");
  EXPECT_EQ(ChooseProcessor("auto", /*pair=*/"1", 1).name(), "cuda:0");
  EXPECT_THAT([] { ChooseProcessor("cuda:2", "", 1); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("CUDA_VISIBLE_DEVICES")));
}

TEST_F(CudaDeviceTest, AFailedAllocationIsNotFatal) {
  const auto device = MakeDevice(Gpu(0));
  const TestMatrix matrix(*device, 2, 2, 0);
  Inject("out-of-memory");
  EXPECT_THAT([&] { CheckOneMatMul(*device); },
              ThrowsMessage<std::runtime_error>(HasSubstr("out of memory")));
  Heal("out-of-memory");
  device->Run(Fill{0, matrix.view()});
  EXPECT_EQ(CudaKind().FatalError(0), "");
}

TEST_F(CudaDeviceTest, AStickyErrorIsFatalEvenIfCublasMeetsItFirst) {
  const auto device = MakeDevice(Gpu(0));
  const TestMatrix in(*device, 2, 2, 0);
  const TestMatrix out(*device, 2, 2, 0);
  const MatMul square{in.view(), in.view(), out.view()};
  device->Run(square);
  Inject("sticky-error");
  EXPECT_THAT([&] { device->Run(square); }, ThrowsMessage<std::runtime_error>(HasSubstr("cuBLAS")));
  EXPECT_THAT(CudaKind().FatalError(0), HasSubstr("illegal memory access"));
}

}  // namespace
}  // namespace cleave
