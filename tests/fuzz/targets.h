#pragma once

// The readers of users' files, each with a small valid sample to mutate.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace cleave {

struct FuzzTarget {
  // Reads `bytes` in place of the sample. INTERNAL if the reader breaks its contract: an error must
  // be printable and blame the input, and a chunk's arrays must fit its rows.
  absl::Status Read(const std::filesystem::path& folder, std::string_view bytes) const;

  std::string name;
  std::string file;
  std::string sample;
  std::map<std::string, std::string> beside = {};
};

const std::vector<FuzzTarget>& FuzzTargets();

}  // namespace cleave
