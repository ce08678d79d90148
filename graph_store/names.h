#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace cleave::store {

// A user's text for an error message: in quotes, with control characters escaped, and cut if long.
std::string Quoted(std::string_view text);

// INVALID_ARGUMENT unless `name` is 1 to 200 bytes of UTF-8 without control characters.
absl::Status CheckName(std::string_view what, std::string_view name);

}  // namespace cleave::store
