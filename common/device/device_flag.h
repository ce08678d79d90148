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

struct Accelerator {
  std::string_view name;    // As --device and CLEAVE_BUILD spell it.
  std::string_view plural;  // What messages call its devices.
  bool samples = false;     // Whether a sampler can run on it, and not only a worker.
};

// The kinds of accelerator, whether or not this build has them.
inline constexpr auto kAccelerators = std::to_array<Accelerator>({
    {.name = "cuda", .plural = "GPUs", .samples = true},
    {.name = "sycl", .plural = "SYCL devices"},
});

// Null if none has that name.
inline const Accelerator* FindAccelerator(std::string_view name) {
  const auto found = std::ranges::find(kAccelerators, name, &Accelerator::name);
  return found == kAccelerators.end() ? nullptr : &*found;
}

struct DeviceFlag {
  std::string kind;  // "auto", "cpu", or an accelerator's name.
  std::optional<unsigned> index = {};
};

// Nothing unless `text` is auto, cpu, ACCELERATOR or ACCELERATOR:N.
inline std::optional<DeviceFlag> ParseDeviceFlag(const std::string& text) {
  if (text == "auto" || text == "cpu") return DeviceFlag{text};
  const size_t colon = text.find(':');
  DeviceFlag flag{text.substr(0, colon)};
  if (FindAccelerator(flag.kind) == nullptr) return std::nullopt;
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
  for (const Accelerator& kind : kAccelerators) {
    complaint.append(", ").append(kind.name);
    complaint.append(&kind == &kAccelerators.back() ? " or " : ", ").append(kind.name).append(":N");
  }
  return complaint;
}

// A worker and its sampler may be given one --device. This is what it means to the sampler, which
// feeds the worker from the CPU if it cannot run on that kind.
inline std::string DeviceForSampler(const std::string& text) {
  const std::optional<DeviceFlag> flag = ParseDeviceFlag(text);
  const Accelerator* kind = flag ? FindAccelerator(flag->kind) : nullptr;
  return kind != nullptr && !kind->samples ? "cpu" : text;
}

}  // namespace cleave
