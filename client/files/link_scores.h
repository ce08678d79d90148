#pragma once

// Scores candidate edges with a saved link prediction model, and recommends destinations. Each call
// holds its pairs in memory and streams the embeddings from disk.

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "client/files/link_model.h"
#include "client/files/pairs_file.h"

namespace cleave {

// Fills in the pairs' scores and their types' names. `from` helps to choose each type, as in
// LinkModel::Find.
absl::Status ScorePairs(const LinkModel& model, const std::string& from, PairsFile& file);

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

}  // namespace cleave
