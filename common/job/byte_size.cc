#include "common/job/byte_size.h"

#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace cleave {

absl::StatusOr<int64_t> ParseByteSize(std::string_view key, std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  double bytes = 0;
  const char* end = std::from_chars(lower.data(), lower.data() + lower.size(), bytes).ptr;
  std::string_view unit =
      absl::StripLeadingAsciiWhitespace(std::string_view(lower).substr(end - lower.data()));
  absl::ConsumeSuffix(&unit, "b");
  constexpr std::string_view kPrefixes = "kmgt";
  if (!unit.empty() && kPrefixes.find(unit[0]) != std::string_view::npos) {
    const size_t power = kPrefixes.find(unit[0]) + 1;
    unit.remove_prefix(1);
    bytes *= std::pow(absl::ConsumePrefix(&unit, "i") ? 1024 : 1000, power);
  }
  if (unit.empty() && bytes >= 1 && bytes <= 0x1p60) return static_cast<int64_t>(bytes);
  return BadInput(key, " is '", text, "'; it must be a size, such as 512MiB or 8GB");
}

std::string FormatByteSize(int64_t bytes) {
  const double mebibytes = std::ceil(std::ldexp(bytes, -20));
  if (mebibytes < 1024) return absl::StrCat(mebibytes, "MiB");
  return absl::StrCat(std::ceil(mebibytes / 102.4) / 10, "GiB");
}

}  // namespace cleave
