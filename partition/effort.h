#pragma once

// The resources and the random numbers that every partitioner and vertex order shares.

#include <cstdint>
#include <limits>
#include <stop_token>

#include "common/graph/keyed_random.h"
#include "common/graph/waiting.h"

namespace cleave {

// The threads and memory that a method may use, and how to cancel it. No result depends on the
// number of threads.
struct Effort {
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  // Whether adjacency lists are paged through scratch files.
  bool pages() const { return memory_bytes != kUnlimited; }
  // Throws Aborted once `stop` is requested.
  void CheckStop() const { ThrowIfStopped(stop); }

  int threads = 1;
  // If this is limited, adjacency lists lie in scratch files, and about this many bytes of them are
  // in memory at a time.
  int64_t memory_bytes = kUnlimited;
  std::stop_token stop = {};
};

// The random numbers of partitioners and orders. Layouts are stored and shared between jobs, so
// they must not depend on a job's seed.
inline KeyedRandom LayoutRandom() { return {0, Purpose::kLayout}; }

}  // namespace cleave
