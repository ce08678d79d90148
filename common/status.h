#pragma once

// Passing errors up as absl::Status. Each macro returns from the calling function on an error.

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define CLEAVE_RETURN_IF_ERROR(expression)                                \
  do {                                                                    \
    if (absl::Status cleave_status = (expression); !cleave_status.ok()) { \
      return cleave_status;                                               \
    }                                                                     \
  } while (false)

#define CLEAVE_ASSIGN_OR_RETURN(target, expression) \
  CLEAVE_ASSIGN_THROUGH(CLEAVE_JOIN(cleave_result_, __LINE__), target, expression)

#define CLEAVE_ASSIGN_THROUGH(result, target, expression) \
  auto result = (expression);                             \
  if (!result.ok()) return std::move(result).status();    \
  target = *std::move(result)
#define CLEAVE_JOIN(a, b) CLEAVE_JOIN_EXPANDED(a, b)
#define CLEAVE_JOIN_EXPANDED(a, b) a##b

namespace cleave {

// Puts "context: " before an error's message, keeping its code.
inline absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

// An INVALID_ARGUMENT error whose message is its arguments, joined.
template <typename... Pieces>
absl::Status BadInput(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

}  // namespace cleave
