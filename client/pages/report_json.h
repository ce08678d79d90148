#pragma once

// Tolerant readers for a report.json, whose keys depend on the task and on the version that wrote
// it.

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>

namespace cleave {

// The value at a path of keys, as in Member(report, "test", "accuracy"). If there is none it
// returns null, which iterates as empty. The reference lives as long as `json`.
template <typename... Keys>
const nlohmann::ordered_json& Member(const nlohmann::ordered_json& json, const std::string& key,
                                     const Keys&... more) {
  static const nlohmann::ordered_json kAbsent;
  const auto found = json.find(key);
  if (found == json.end()) return kAbsent;
  if constexpr (sizeof...(more) > 0) return Member(*found, more...);
  return *found;
}

// NaN for anything but a number. A report has null where a number was not finite.
inline double NumberOf(const nlohmann::ordered_json& value) {
  return value.is_number() ? value.get<double>() : NAN;
}

// A string without its quotes, and anything else, such as an integer class, as JSON has it.
inline std::string TextOf(const nlohmann::ordered_json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace cleave
