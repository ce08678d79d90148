#pragma once

// The version of this release, and those of the clients and servers that it works with.

#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace cleave {

inline constexpr char kVersion[] = "0.3.0";
// A server reports this, and a client that is older refuses to use that server.
inline constexpr char kOldestClient[] = "0.2.0";
// A client refuses an older server, which would silently ignore categories, text and encoders.
inline constexpr char kOldestServer[] = "0.3.0";

// Compares dotted versions number by number. A part that is not a number counts as 0.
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
