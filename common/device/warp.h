#pragma once

// Lets several threads share one row's work, as the lanes of a CUDA warp do.
//
// Code that takes a `Warp` runs in every lane at once, with the same values in all of them, and
// must not write to memory. Only the functions that it passes to these two members differ by lane,
// and they may write:
//
//   warp.Each(body)              calls body(lane) in each lane
//   warp.Reduce(value, combine)  combines value(lane) of all lanes, in a fixed order, and returns
//                                that to each. A value is a number of 4 or 8 bytes.
//
// Both are barriers: every lane has finished what comes before, and what follows sees their writes.
// `Warp::kLanes` counts the lanes, and `Warp::PerLane<T>` is a variable with a value for each,
// which a lane reaches as `variable[lane]`.
//
// So the same code can run on a GPU, or on one thread that takes the lanes in turn.

#include <cmath>
#include <cstdint>

#include "common/device/host_device.h"

namespace cleave {

inline constexpr int kWarpLanes = 32;

// A PerLane where each lane is a thread, and so has its own copy of every variable.
template <typename T>
struct OwnLane {
  CLEAVE_HOST_DEVICE T& operator[](int /*lane*/) { return value; }
  CLEAVE_HOST_DEVICE const T& operator[](int /*lane*/) const { return value; }

  T value;
};

// A thread that works alone. The loops below are then plain loops.
struct OneLane {
  static constexpr int kLanes = 1;
  template <typename T>
  using PerLane = OwnLane<T>;

  template <typename Body>
  CLEAVE_HOST_DEVICE void Each(const Body& body) const {
    body(0);
  }
  template <typename Value, typename Combine>
  CLEAVE_HOST_DEVICE auto Reduce(const Value& value, const Combine& /*combine*/) const {
    return value(0);
  }
};

// Calls `body()` in one lane.
template <typename Warp, typename Body>
CLEAVE_HOST_DEVICE void Once(const Warp& warp, const Body& body) {
  warp.Each([&](int lane) {
    if (lane == 0) body();
  });
}

// Calls `body(i)` for each i from `begin` up to `end`. Neighbouring lanes take neighbouring i, so
// that their loads coalesce.
template <typename Warp, typename Body>
CLEAVE_HOST_DEVICE void ForEachIn(const Warp& warp, int64_t begin, int64_t end, const Body& body) {
  warp.Each([&](int lane) {
    for (int64_t i = begin + lane; i < end; i += Warp::kLanes) body(i);
  });
}

// Combines `term(i)` over the same range. Each lane starts from `identity`.
template <typename Warp, typename T, typename Term, typename Combine>
CLEAVE_HOST_DEVICE T ReduceOver(const Warp& warp, int64_t begin, int64_t end, T identity,
                                const Term& term, const Combine& combine) {
  return warp.Reduce(
      [&](int lane) {
        T own = identity;
        for (int64_t i = begin + lane; i < end; i += Warp::kLanes) own = combine(own, term(i));
        return own;
      },
      combine);
}

template <typename T, typename Warp, typename Term>
CLEAVE_HOST_DEVICE T SumOver(const Warp& warp, int64_t begin, int64_t end, const Term& term) {
  return ReduceOver(warp, begin, end, T{0}, term, [](T a, T b) { return a + b; });
}

// It passes over NaNs, and is minus infinity for an empty range.
template <typename Warp, typename Term>
CLEAVE_HOST_DEVICE float LargestOver(const Warp& warp, int64_t begin, int64_t end,
                                     const Term& term) {
  return ReduceOver(warp, begin, end, -INFINITY, term,
                    [](float a, float b) { return b > a ? b : a; });
}

// A mask of the lanes in which `holds(lane)`.
template <typename Warp, typename Predicate>
CLEAVE_HOST_DEVICE uint32_t Ballot(const Warp& warp, const Predicate& holds) {
  return warp.Reduce([&](int lane) { return holds(lane) ? uint32_t{1} << lane : uint32_t{0}; },
                     [](uint32_t a, uint32_t b) { return a | b; });
}

}  // namespace cleave
