#pragma once

// Marks the datasets that were imported implicitly. If a job file names its dataset by a path, the
// client imports those files and runs the job on the stored copy. The copy's `Dataset.fingerprint`
// records the path, so that it can be told from a dataset that the user imported by name.

#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace cleave {

// What such a fingerprint starts with.
inline constexpr std::string_view kPathCopyMark = "copy of ";

// `files` is the fingerprint of the files themselves, which has no newline.
inline std::string PathCopyFingerprint(std::string_view path, std::string_view files) {
  return absl::StrCat(kPathCopyMark, path, "\n", files);
}

// The path in such a fingerprint, or nothing for any other dataset's.
inline std::optional<std::string> CopiedPath(std::string_view fingerprint) {
  if (!absl::ConsumePrefix(&fingerprint, kPathCopyMark)) return std::nullopt;
  return std::string(fingerprint.substr(0, fingerprint.rfind('\n')));
}

}  // namespace cleave
