#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/device/processor.h"
#include "common/device/stream.h"

namespace cleave {

// A resizable run of plain values in a device's memory, which the host may be unable to read except
// through ToHost. It keeps its allocator alive. It never gives memory back before it is destroyed,
// so a buffer that every step reuses soon stops allocating.
template <typename T>
class Array {
 public:
  explicit Array(const std::shared_ptr<Allocator>& allocator)
      : data_(nullptr, Release{allocator}) {}
  Array(const std::shared_ptr<Allocator>& allocator, std::span<const T> host) : Array(allocator) {
    Assign(host);
  }

  // Leaves the values undefined, and returns them.
  T* Resize(int64_t size) {
    if (size > capacity_) {
      const int64_t capacity = size + SpareCapacity(size);
      size_ = capacity_ = 0;
      data_.reset();
      data_.get_deleter().bytes = capacity * sizeof(T);
      data_.reset(static_cast<T*>(allocator().Allocate(capacity * sizeof(T))));
      capacity_ = capacity;
    }
    size_ = size;
    return data();
  }

  void Assign(std::span<const T> host) {
    allocator().CopyIn(Resize(std::ssize(host)), host.data(), host.size_bytes());
  }

  std::vector<T> ToHost(int64_t first, int64_t count) const {
    std::vector<T> host(count);
    allocator().CopyOut(host.data(), data() + first, count * sizeof(T));
    return host;
  }
  std::vector<T> ToHost() const { return ToHost(0, size_); }

  // Null while the array is empty.
  T* data() { return size_ == 0 ? nullptr : data_.get(); }
  const T* data() const { return size_ == 0 ? nullptr : data_.get(); }
  int64_t size() const { return size_; }
  Allocator& allocator() const { return *data_.get_deleter().allocator; }

 private:
  // A buffer that has grown once will be asked for slightly more again. Where growing stalls the
  // device, even a new one gets some to spare, though little in case it is a large table.
  int64_t SpareCapacity(int64_t size) const {
    constexpr int64_t kSpareDivisor = 8;
    constexpr int64_t kLeastSpareValues = 256;
    constexpr auto kMostNewSpareValues = static_cast<int64_t>((4 << 20) / sizeof(T));
    const bool is_new = capacity_ == 0;
    const int64_t spare = size / kSpareDivisor;
    if (!allocator().StallsOnFree()) return is_new ? 0 : spare;
    return kLeastSpareValues + (is_new ? std::min(spare, kMostNewSpareValues) : spare);
  }

  struct Release {
    std::shared_ptr<Allocator> allocator;
    size_t bytes = 0;
    void operator()(T* data) const { allocator->Free(data, bytes); }
  };

  std::unique_ptr<T, Release> data_;
  int64_t size_ = 0;
  int64_t capacity_ = 0;
};

}  // namespace cleave
