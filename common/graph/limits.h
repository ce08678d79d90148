#pragma once

namespace cleave {

// The fanout that takes every neighbour.
inline constexpr int kAllNeighbors = -1;

// Drawing k neighbours takes up to k * k comparisons.
inline constexpr int kMaxFanout = 1024;
inline constexpr int kMaxLayers = 16;
inline constexpr int kMaxHidden = 16384;
inline constexpr int kMaxHeads = 64;
inline constexpr int kMaxWorkers = 1024;

}  // namespace cleave
