#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <string>

#include "common/device/cgroup.h"
#include "common/device/device_kind.h"

namespace cleave {
namespace {

// Large arrays bypass the heap, which would keep them once freed.
constexpr size_t kMappedBytes = size_t{128} << 10;

class HostStream : public Stream {
 public:
  void* Allocate(size_t bytes) override {
    constexpr size_t kCacheLine = 64;
    void* data = nullptr;
    if (bytes < kMappedBytes) {
      if (posix_memalign(&data, kCacheLine, bytes) == 0) return data;
    } else if (data =
                   mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
               data != MAP_FAILED) {
      // Random gathers over small pages spend much of their time on address translation.
      madvise(data, bytes, MADV_HUGEPAGE);
      return data;
    }
    throw std::runtime_error("out of memory: cannot allocate " + std::to_string(bytes) + " bytes");
  }
  void Free(void* data, size_t bytes) noexcept override {
    if (bytes < kMappedBytes) {
      std::free(data);
    } else {
      munmap(data, bytes);
    }
  }
  void CopyIn(void* to, const void* host, size_t bytes) override { CopyOut(to, host, bytes); }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(host, from, bytes);
  }
};

class Cpu final : public DeviceKind {
 public:
  std::string_view name() const override { return "cpu"; }
  DeviceCapabilities capabilities() const override { return {.is_host = true}; }
  int Count() const override { return 1; }

  std::shared_ptr<Stream> MakeStream(int /*index*/) const override {
    return std::make_shared<HostStream>();
  }
  std::shared_ptr<Allocator> MakePinnedAllocator(int index) const override {
    return MakeStream(index);
  }

  std::string ModelName(int /*index*/) const override {
    std::ifstream facts("/proc/cpuinfo");
    for (std::string line; std::getline(facts, line);) {
      if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
    }
    return "CPU";
  }
  std::string Uuid(int /*index*/) const override { return ""; }
  DeviceMemory MeasureMemory(int /*index*/) const override {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t installed = sysconf(_SC_PHYS_PAGES) * page;
    const int64_t total = std::min(installed, ReadCgroupLimits().memory_bytes.value_or(installed));
    return {std::min(total, sysconf(_SC_AVPHYS_PAGES) * page), total};
  }
};

}  // namespace

const DeviceKind& CpuKind() {
  static const Cpu kind;
  return kind;
}

}  // namespace cleave
