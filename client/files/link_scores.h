#pragma once

// Scores candidate edges with a saved link prediction model, and recommends destinations. Each call
// holds its pairs in memory and streams the embeddings from disk.

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "client/files/link_model.h"
#include "client/files/table_target.h"

namespace cleave {

// A candidate edge, under the user's ids. `type` points into the LinkModel.
struct ScoredPair {
  std::string source;
  std::string destination;
  const LinkModel::EdgeType* type;
  float score = 0;
};

// Scores the rows of a table with the columns `src` and `dst`, and keeps their order. `type` and
// `from` choose the edge type, as in LinkModel::Find. If `type` is empty, a column `type` may give
// it.
absl::StatusOr<std::vector<ScoredPair>> ScorePairs(const LinkModel& model,
                                                   const std::filesystem::path& file,
                                                   const std::string& type,
                                                   const std::string& from);

// A source vertex that wants recommendations.
struct Asker {
  std::string id;
  // The destinations to leave out, such as its present neighbours. It is never offered itself.
  std::set<std::string> known = {};
};

// Returns up to `count` destinations of each asker in turn, the best first. If `offered` is given,
// only the ids for which it is true are candidates.
absl::StatusOr<std::vector<ScoredPair>> Recommend(
    const LinkModel& model, const LinkModel::EdgeType& type, const std::vector<Asker>& askers,
    size_t count, const std::function<bool(const std::string&)>& offered = nullptr);

// Writes the pairs and their scores as a table.
absl::Status SavePairs(const TableTarget& target, const std::vector<ScoredPair>& pairs,
                       const LinkModel& model);

}  // namespace cleave
