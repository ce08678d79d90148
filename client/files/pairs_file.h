#pragma once

// Reads the pairs that `cleave score` is given, and saves scored pairs.

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "client/files/link_model.h"
#include "client/files/table_target.h"

namespace cleave {

// A candidate edge, under the user's ids.
struct ScoredPair {
  std::string source;
  std::string destination;
  std::string type;  // The edge type's name. Until it is scored, empty if the user named none.
  float score = 0;
};

// The rows of a table with the columns `src` and `dst`, in their order.
struct PairsFile {
  // If `type` is empty, a column `type` may give each pair's.
  static absl::StatusOr<PairsFile> Read(const std::filesystem::path& path, const std::string& type);

  std::vector<ScoredPair> pairs;
  // An error that names the file, the row of one of the pairs, and one of those two columns.
  std::function<absl::Status(size_t pair, const char* column, const std::string& why)> bad_cell;
};

// Writes the pairs and their scores as a table.
absl::Status SavePairs(const TableTarget& target, const std::vector<ScoredPair>& pairs,
                       const IdFormat& ids);

}  // namespace cleave
