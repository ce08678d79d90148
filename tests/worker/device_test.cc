// The contracts of Stream and Device, but for the kernels' values, on every kind of device. That
// includes one that exists only here, to show that a kind needs no more than its own file.

#include "worker/devices/device.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "common/device/array.h"
#include "tests/engine/needs_gpu.h"
#include "tests/engine/test_graph.h"
#include "worker/devices/rates.h"

namespace cleave {
namespace {

// The memory of a make-believe accelerator. It is unreadable except during one of its own copies or
// operations, so host code that touches it crashes, as it would with a GPU's.
class SealedStream final : public Stream {
 public:
  void* Allocate(size_t bytes) override {
    void* data = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw std::runtime_error("out of sealed memory");
    const std::scoped_lock lock(mutex_);
    blocks_[data] = bytes;
    return data;
  }
  void Free(void* data, size_t bytes) noexcept override {
    const std::scoped_lock lock(mutex_);
    blocks_.erase(data);
    munmap(data, bytes);
  }
  void CopyIn(void* to, const void* host, size_t bytes) override { CopyOut(to, host, bytes); }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    if (bytes > 0) WhileUnsealed([&] { std::memcpy(host, from, bytes); });
  }

  static void WhileUnsealed(const std::function<void()>& work) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [data, bytes] : blocks_) mprotect(data, bytes, PROT_READ | PROT_WRITE);
    work();
    for (const auto& [data, bytes] : blocks_) mprotect(data, bytes, PROT_NONE);
  }

 private:
  static inline std::mutex mutex_;
  static inline std::map<void*, size_t> blocks_;  // Of all streams.
};

class SealedDevice final : public Device {
 public:
  explicit SealedDevice(const Processor& processor) : Device(processor) {}

  void RunFused(std::span<const Operation> operations) override {
    SealedStream::WhileUnsealed([&] {
      for (const Operation& operation : operations) cpu_->Run(operation);
    });
  }

 private:
  const std::unique_ptr<Device> cpu_ = MakeDevice(Processor());
};

class SealedKind final : public WorkerDeviceKind {
 public:
  std::string_view name() const override { return "sealed"; }
  DeviceCapabilities capabilities() const override { return {}; }
  int Count() const override { return 2; }
  std::shared_ptr<Stream> MakeStream(int /*index*/) const override {
    return std::make_shared<SealedStream>();
  }
  std::shared_ptr<Allocator> MakePinnedAllocator(int /*index*/) const override {
    return CpuKind().MakeStream(0);
  }
  std::string ModelName(int /*index*/) const override { return "Sealed"; }
  std::string Uuid(int index) const override { return "sealed" + std::to_string(index); }
  DeviceMemory MeasureMemory(int /*index*/) const override { return {}; }
  std::unique_ptr<Device> MakeDevice(const Processor& processor,
                                     Rounding /*rounding*/) const override {
    return std::make_unique<SealedDevice>(processor);
  }
};

const SealedKind kSealedKind;

TEST(DeviceKinds, AutoTakesTheFirstKindAndPairsTakeItsDevicesInRotation) {
  std::vector<const DeviceKind*> kinds = WorkerDeviceKinds();
  kinds.insert(kinds.begin(), &kSealedKind);
  EXPECT_EQ(ChooseProcessor("auto", "3", 1, kinds).name(), "sealed:1");
  EXPECT_FALSE(ChooseProcessor("auto", "", 1, kinds).capabilities().is_host);
  EXPECT_EQ(ChooseProcessor("cpu", "3", 1, kinds).name(), "cpu");
}

class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gpu") NeedGpu();
  }

  static Processor processor() {
    constexpr int kThreads = 2;
    return GetParam() == "sealed" ? Processor{&kSealedKind, 0, kThreads}
                                  : CpuOrGpu(GetParam() == "gpu", kThreads);
  }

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

// Multiplications this large are left to libtorch, as all of a GPU's are.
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
  const ComputeRates rates = MeasureRates(*MakeDevice(processor()));
  EXPECT_GT(rates.operations_per_second, 0);
  EXPECT_GT(rates.bytes_per_second, 0);
}

INSTANTIATE_TEST_SUITE_P(, DeviceTest, testing::Values("cpu", "gpu", "sealed"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
