#pragma once

// Bounds and special values that the client, the coordinator and the engine must agree on.

#include <cstdint>
#include <limits>

namespace cleave {

// The fanout that takes every neighbour.
inline constexpr int kAllNeighbors = -1;
// The count of negatives that sets an edge against every vertex of its destination's type.
inline constexpr int kAllNegatives = -1;

// Sampling k neighbours takes up to k * k comparisons.
inline constexpr int kMaxFanout = 1024;
inline constexpr int kUsualSharedNegatives = 1024;
inline constexpr int kMaxSharedNegatives = 1 << 16;
inline constexpr int kMaxLayers = 16;
inline constexpr int kMaxHidden = 16384;
inline constexpr int kMaxHeads = 64;
inline constexpr int kMaxWorkers = 1024;
// Samplers hold stable ids in 32 bits, which halves a graph's size. Edges have no such limit.
inline constexpr int64_t kMaxVertices = std::numeric_limits<int32_t>::max();
// Scores against all vertices are computed about this many at a time.
inline constexpr int64_t kMostLinkScores = int64_t{1} << 24;
// In a temporal job, links that share their candidates are taken in up to this many periods. The
// candidates are computed as they were at the period's start.
inline constexpr int64_t kMostPeriods = 32;
// A temporal job evaluates its targets in chunks of about this many edges and vertices together,
// unless its memory plan has a size.
inline constexpr int64_t kUsualTimedChunk = 1 << 18;
// An edge task's evaluation gives its decoder this many edges at a time.
inline constexpr int64_t kEdgesDecodedAtOnce = 4096;
// The most that a partitioner may load a part, as a multiple of the mean.
inline constexpr double kImbalance = 1.05;
// The most batches that a GPU samples in one set of kernel launches.
inline constexpr int kMaxGroup = 8;

}  // namespace cleave
