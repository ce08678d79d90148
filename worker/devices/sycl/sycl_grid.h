#pragma once

// The Grid of grid.h for SYCL.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "common/device/grid.h"
#include "worker/devices/sycl/sycl_stream.h"

namespace cleave {

// The size of the largest work-groups that Cleave launches.
inline constexpr int kSyclGroupThreads = 256;

// A launch of `groups` work-groups, or of fewer if they are very many. So a kernel must loop over
// its tasks, in strides of the launch's size.
inline sycl::nd_range<1> SyclGroups(int64_t groups, int group_threads) {
  // Compilers assume that a work-item's id fits in an int.
  constexpr int64_t kMostGroups = 1 << 20;
  const auto threads = static_cast<size_t>(std::min(groups, kMostGroups) * group_threads);
  return {sycl::range<1>(threads), sycl::range<1>(group_threads)};
}

// A warp is a whole work-group. A sub-group would be nearer to CUDA's, but its size differs between
// devices, and the order of a sum would then differ too.
struct SyclWarp {
  static constexpr int kLanes = kWarpLanes;
  template <typename T>
  using PerLane = OwnLane<T>;

  template <typename Body>
  void Each(const Body& body) const {
    sycl::group_barrier(group);
    body(lane);
    sycl::group_barrier(group);
  }

  // Every lane combines all the values, in the order of their lanes. That takes two barriers where
  // a tree would take seven, and sycl::reduce_over_group promises no order.
  template <typename Value, typename Combine>
  auto Reduce(const Value& value, const Combine& combine) const {
    using T = std::remove_cvref_t<decltype(value(0))>;
    using Bits = std::conditional_t<sizeof(T) == sizeof(uint64_t), uint64_t, uint32_t>;
    Each([&](int own) { slots[own] = sycl::bit_cast<Bits, T>(value(own)); });
    const auto value_of = [&](int other) {
      return sycl::bit_cast<T>(static_cast<Bits>(slots[other]));
    };
    T result = value_of(0);
    for (int other = 1; other < kLanes; ++other) result = combine(result, value_of(other));
    return result;
  }

  sycl::group<1> group;
  int lane;
  uint64_t* slots;  // One for each lane, in local memory.
};

class SyclGrid {
 public:
  using Warp = SyclWarp;

  explicit SyclGrid(Stream& stream) : stream_(dynamic_cast<SyclStream&>(stream)) {}

  template <typename Body>
  void ForEachThread(int64_t count, const Body& body, int64_t most_threads = kAllThreads) const {
    if (count == 0) return;
    const int64_t groups = (std::min(count, most_threads) - 1) / kSyclGroupThreads + 1;
    stream_.Submit([&](sycl::handler& handler) {
      handler.parallel_for(SyclGroups(groups, kSyclGroupThreads), [=](sycl::nd_item<1> item) {
        const int64_t threads = item.get_global_range(0);
        for (int64_t i = item.get_global_id(0); i < count; i += threads) body(i);
      });
    });
  }

  template <typename Body>
  void ForEachWarp(int64_t count, const Body& body) const {
    if (count == 0) return;
    stream_.Submit([&](sycl::handler& handler) {
      const sycl::local_accessor<uint64_t> slots(sycl::range<1>(kWarpLanes), handler);
      handler.parallel_for(SyclGroups(count, kWarpLanes), [=](sycl::nd_item<1> item) {
        const SyclWarp warp{item.get_group(), static_cast<int>(item.get_local_id(0)), &slots[0]};
        const int64_t warps = item.get_group_range(0);
        for (int64_t i = item.get_group(0); i < count; i += warps) body(warp, i);
      });
    });
  }

  SyclStream& stream() const { return stream_; }

 private:
  SyclStream& stream_;
};

}  // namespace cleave
