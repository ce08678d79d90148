// The back end's one translation unit, since a SYCL compiler takes long over SYCL's own headers.

#include "worker/devices/sycl/sycl_kind.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <map>
#include <mutex>

#include "worker/devices/grid_device.h"
#include "worker/devices/sycl/sycl_discovery.h"
#include "worker/devices/sycl/sycl_gemm.h"

namespace cleave {
namespace {

class SyclDevice final : public GridDevice<SyclGrid> {
 public:
  SyclDevice(const Processor& processor, Rounding rounding)
      : GridDevice(processor, rounding), partial_sums_(stream()) {}

 private:
  void Multiply(const Gemm& gemm) override {
    sycl_gemm::Launch(SyclGrid(*stream()), gemm, partial_sums_);
  }

  Array<float> partial_sums_;
};

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name = {};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

class Sycl final : public WorkerDeviceKind {
 public:
  std::string_view name() const override { return "sycl"; }
  DeviceCapabilities capabilities() const override {
    return {.massively_parallel = Count() > 0 && !devices_.usable.front().is_cpu()};
  }

  int Count() const override { return static_cast<int>(devices_.usable.size()); }
  std::string DriverError() const override { return devices_.complaint; }
  std::string FatalError(int index) const override { return ContextOf(index).Failure(); }

  std::shared_ptr<Stream> MakeStream(int index) const override {
    return std::make_shared<SyclStream>(ContextOf(index));
  }
  std::shared_ptr<Allocator> MakePinnedAllocator(int index) const override {
    return std::make_shared<SyclPinnedAllocator>(ContextOf(index));
  }
  std::unique_ptr<Device> MakeDevice(const Processor& processor, Rounding rounding) const override {
    return std::make_unique<SyclDevice>(processor, rounding);
  }

  std::string ModelName(int index) const override {
    return devices_.usable.at(index).get_info<sycl::info::device::name>();
  }
  // Standard SYCL has no id for a device. This holds if a host's workers all see the same devices.
  std::string Uuid(int index) const override {
    return "sycl:" + std::to_string(index) + "@" + HostName();
  }
  // Nor can it say what other processes hold.
  DeviceMemory MeasureMemory(int index) const override {
    const auto total = static_cast<int64_t>(
        devices_.usable.at(index).get_info<sycl::info::device::global_mem_size>());
    return {std::max<int64_t>(0, total - ContextOf(index).device_bytes()), total};
  }

 private:
  // Made on first use, since a context takes memory on its device.
  SyclContext& ContextOf(int index) const {
    const std::scoped_lock lock(mutex_);
    CheckSycl([&] { contexts_.try_emplace(index, devices_.usable.at(index)); });
    return contexts_.at(index);
  }

  const SyclDevices devices_ = FindSyclDevices();
  mutable std::mutex mutex_;
  mutable std::map<int, SyclContext> contexts_;
};

}  // namespace

const WorkerDeviceKind& SyclKind() {
  // Never destroyed, because the SYCL runtime may have shut down by then.
  static const Sycl* const kind = new Sycl;
  return *kind;
}

}  // namespace cleave
