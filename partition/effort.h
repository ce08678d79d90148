#pragma once

#include <cstdint>
#include <limits>
#include <stop_token>

#include "common/graph/keyed_random.h"
#include "common/graph/waiting.h"

namespace cleave {

// What a method may spend. No result depends on the threads.
struct Effort {
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  bool pages() const { return room != kUnlimited; }
  // Throws Aborted once `stop` is requested.
  void CheckStop() const { ThrowIfStopped(stop); }

  int threads = 1;
  // If it is limited, edges lie in scratch files, and this many bytes of them are held at a time.
  int64_t room = kUnlimited;
  std::stop_token stop = {};
};

// Layouts are shared between jobs, so no job's seed enters them.
inline KeyedRandom LayoutRandom() { return {0, Purpose::kLayout}; }

}  // namespace cleave
