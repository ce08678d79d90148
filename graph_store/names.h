#pragma once

// Checks and shows the names that users give to datasets, jobs and the like.

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace cleave::store {

// A user's text for an error message: in quotes, with control characters escaped, and cut if long.
std::string Quoted(std::string_view text);
// Several of them, between commas.
std::string ListQuoted(std::span<const std::string> texts);

// INVALID_ARGUMENT unless `name` is 1 to 200 bytes of UTF-8 without control characters, which makes
// it safe as part of a key. `what` is for the message, as in "dataset name".
absl::Status CheckName(std::string_view what, std::string_view name);

}  // namespace cleave::store
