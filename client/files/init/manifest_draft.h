#pragma once

// Writes a first manifest for a folder of related tables, for the user to check.

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cleave {

struct ManifestDraft {
  std::string text;
  std::vector<std::string> left_out;  // For each table that it does not use, the name and why.
  std::vector<std::string> warnings;  // Of columns that lose their meaning as they are written.
};

// The draft names its files relative to `base`, the folder in which it will lie. Both paths must
// have been resolved. INVALID_ARGUMENT if no table can be used.
absl::StatusOr<ManifestDraft> DraftManifest(const std::filesystem::path& folder,
                                            const std::filesystem::path& base);

}  // namespace cleave
