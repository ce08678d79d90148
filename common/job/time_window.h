#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace cleave {

// The length of a sampler.window: a positive integer, in the times' own unit or followed by one of
// s, m, h, d and w. Nothing if it is neither.
inline std::optional<int64_t> ParseTimeWindow(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, int64_t>, 5> kSecondsByUnit = {
      {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86'400}, {"w", 604'800}}};
  int64_t unit = 1;
  for (const auto& [suffix, seconds] : kSecondsByUnit) {
    if (!absl::ConsumeSuffix(&text, suffix)) continue;
    unit = seconds;
    break;
  }
  int64_t count = 0;
  if (!absl::SimpleAtoi(text, &count) || count < 1 ||
      count > std::numeric_limits<int64_t>::max() / unit) {
    return std::nullopt;
  }
  return count * unit;
}

}  // namespace cleave
