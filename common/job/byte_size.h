#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cleave {

// Reads a size such as "512MiB", "1.5 GB", "2Gi" or "1000000". INVALID_ARGUMENT names `key`.
absl::StatusOr<int64_t> ParseByteSize(std::string_view key, std::string_view text);

// Such as "37MiB" or "1.5GiB", rounded up, so that parsing it gives no less.
std::string FormatByteSize(int64_t bytes);

}  // namespace cleave
