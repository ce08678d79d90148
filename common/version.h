#pragma once

#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace cleave {

inline constexpr char kVersion[] = "0.3.0";
// The one release whose servers cannot be asked for their version.
inline constexpr char kFirstVersion[] = "0.1.0";
inline constexpr char kOldestClient[] = "0.1.0";
// An older server would pass over categories, text and encoders in silence.
inline constexpr char kOldestServer[] = "0.3.0";

inline bool IsOlder(const std::string& version, const std::string& other) {
  const auto numbers = [](const std::string& text) {
    const std::vector<std::string> words = absl::StrSplit(text, '.');
    std::vector<int> parsed(words.size());
    for (size_t i = 0; i < words.size(); ++i) {
      if (!absl::SimpleAtoi(words[i], &parsed[i])) parsed[i] = 0;
    }
    return parsed;
  };
  return numbers(version) < numbers(other);
}

}  // namespace cleave
