#pragma once

// Sizes in bytes, as people write and read them.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cleave {

// An estimate is clamped to this before it becomes an int64_t, so that two can still be added.
inline constexpr double kMostCountedBytes = 0x1p62;

// Reads a size such as "512MiB", "1.5 GB", "2Gi" or "1000000". INVALID_ARGUMENT names `key`.
absl::StatusOr<int64_t> ParseByteSize(std::string_view key, std::string_view text);

// Such as "37MiB" or "1.5GiB", rounded up, so that parsing it gives no less.
std::string FormatByteSize(int64_t bytes);

}  // namespace cleave
