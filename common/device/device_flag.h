#pragma once

// The syntax of --device, which the client and the daemons share. It needs no driver, so the client
// can check a value that only its daemons will use.

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace cleave {

// The kinds of accelerator, whether or not this build has them.
inline constexpr auto kAcceleratorNames = std::to_array<std::string_view>({"cuda"});

struct DeviceFlag {
  std::string kind;  // "auto", "cpu", or an accelerator's name.
  std::optional<unsigned> index = {};
};

// Nothing unless `text` is auto, cpu, ACCELERATOR or ACCELERATOR:N.
inline std::optional<DeviceFlag> ParseDeviceFlag(const std::string& text) {
  if (text == "auto" || text == "cpu") return DeviceFlag{text};
  const size_t colon = text.find(':');
  DeviceFlag flag{text.substr(0, colon)};
  if (std::ranges::count(kAcceleratorNames, flag.kind) == 0) return std::nullopt;
  if (colon == std::string::npos) return flag;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, flag.index.emplace());
  if (error != std::errc() || stop != end) return std::nullopt;
  return flag;
}

// A validator for CLI11: empty if `text` is valid, and otherwise the complaint.
inline std::string CheckDevice(const std::string& text) {
  if (ParseDeviceFlag(text)) return "";
  std::string complaint = "'" + text + "' is not auto, cpu";
  for (const std::string_view name : kAcceleratorNames) {
    complaint.append(", ").append(name).append(" or ").append(name).append(":N");
  }
  return complaint;
}

}  // namespace cleave
