#pragma once

// Checks of one value. Each INVALID_ARGUMENT names `key`, a job's key or a flag, and says what is
// allowed.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/status.h"

namespace cleave {

inline absl::Status CheckChoice(std::string_view key, std::string_view value,
                                const std::vector<std::string_view>& choices) {
  if (std::ranges::find(choices, value) != choices.end()) return absl::OkStatus();
  return BadInput(key, " is '", value, "'; it must be one of: ", absl::StrJoin(choices, ", "));
}

// Both ends are allowed.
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
