#pragma once

// The Grid of common/device/grid.h for the simulated GPU. Threads, warps and lanes all run from the
// last to the first, since none may rely on another having run.

#include <array>
#include <type_traits>

#include "common/device/grid.h"
#include "tests/engine/simulated/simulated_gpu.h"

namespace cleave {

struct SimulatedWarp {
  static constexpr int kLanes = kWarpLanes;
  template <typename T>
  using PerLane = std::array<T, kLanes>;

  template <typename Body>
  void Each(const Body& body) const {
    for (int lane = kLanes - 1; lane >= 0; --lane) body(lane);
  }

  // In the order of CUDA's shuffles.
  template <typename Value, typename Combine>
  auto Reduce(const Value& value, const Combine& combine) const {
    PerLane<decltype(value(0))> values;
    Each([&](int lane) { values[lane] = value(lane); });
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      for (int lane = 0; lane < distance; ++lane) {
        values[lane] = combine(values[lane], values[lane + distance]);
      }
    }
    return values[0];
  }
};

class SimulatedGrid {
 public:
  using Warp = SimulatedWarp;

  explicit SimulatedGrid(Stream& stream) : stream_(stream) {}

  template <typename Body>
  void ForEachThread(int64_t count, const Body& body, int64_t /*most_threads*/ = 0) const {
    static_assert(std::is_trivially_copy_constructible_v<Body>);
    QueueOnSimulatedGpu(stream_, [=] {
      for (int64_t i = count - 1; i >= 0; --i) body(i);
    });
  }

  template <typename Body>
  void ForEachWarp(int64_t count, const Body& body) const {
    ForEachThread(count, [body](int64_t i) { body(Warp(), i); });
  }

 private:
  Stream& stream_;
};

}  // namespace cleave
