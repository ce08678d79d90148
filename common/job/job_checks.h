#pragma once

// For the files that complete the sections of a job.

#include <cstdint>
#include <limits>
#include <string_view>

#include "common/status.h"

namespace cleave {

inline absl::Status CheckRange(std::string_view key, int64_t value, int64_t low,
                               int64_t high = std::numeric_limits<int64_t>::max()) {
  if (value >= low && value <= high) return absl::OkStatus();
  if (high == std::numeric_limits<int64_t>::max()) {
    return BadInput(key, " is ", value, "; it must be at least ", low);
  }
  return BadInput(key, " is ", value, "; it must be from ", low, " to ", high);
}

inline absl::Status CheckRate(std::string_view key, double value) {
  if (value >= 0 && value <= std::numeric_limits<float>::max()) return absl::OkStatus();
  return BadInput(key, " is ", value, "; it must be a finite float32 and not negative");
}

}  // namespace cleave
