#pragma once

// How code that is written once for every GPU launches its kernels. It takes a `Grid` type as a
// template argument: CudaGrid, or that of SYCL, or the tests' simulated one. A Grid is made from a
// Stream&, which must outlive it, and has
//
//   Grid::Warp                                a warp of kWarpLanes, as warp.h describes
//   ForEachThread(count, body, most_threads)  queues body(i) for each i below `count`
//   ForEachWarp(count, body)                  queues body(warp, i), with a warp for each i
//
// The calls return at once. `body` is copied byte for byte, and its calls run in any order or at
// the same time. `most_threads` is optional, and leaves the rest of the device to other streams.

#include <cstdint>
#include <limits>

#include "common/device/warp.h"

namespace cleave {

inline constexpr int64_t kAllThreads = std::numeric_limits<int64_t>::max();

}  // namespace cleave
