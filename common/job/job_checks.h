#pragma once

// For the files that complete the sections of a job.

#include <cstdint>
#include <limits>
#include <string_view>

#include "common/rpc/status.h"

namespace cleave {

inline absl::Status CheckRange(std::string_view key, int64_t value, int64_t low,
                               int64_t high = std::numeric_limits<int64_t>::max()) {
  if (value >= low && value <= high) return absl::OkStatus();
  if (high == std::numeric_limits<int64_t>::max()) {
    return BadInput(key, " is ", value, "; it must be at least ", low);
  }
  return BadInput(key, " is ", value, "; it must be from ", low, " to ", high);
}

}  // namespace cleave
