#include "client/files/link_scores.h"

#include <map>

#include "absl/container/flat_hash_map.h"
#include "client/files/text.h"
#include "common/model/link_ranking.h"
#include "common/status.h"

namespace cleave {
namespace {

// The embeddings of some vertices, by type and id.
class Wanted {
 public:
  explicit Wanted(const LinkModel& model) : model_(model) {}

  // Empty until Load, and after it if there is no such vertex.
  const std::vector<float>& Of(const std::string& type, const std::string& id) {
    return rows_[{model_.typed() ? type : "", id}];
  }
  absl::Status Load() {
    return model_.ForEachVertex([this](std::string_view type, const std::string& id, auto values) {
      const auto found = rows_.find(std::pair(std::string(type), id));
      if (found != rows_.end()) found->second.assign(values.begin(), values.end());
    });
  }

 private:
  const LinkModel& model_;
  absl::flat_hash_map<std::pair<std::string, std::string>, std::vector<float>> rows_;
};

std::string Unknown(const std::string& type, const std::string& id) {
  return "the model has no vertex " + Quoted(id) + (type.empty() ? "" : " of type " + Quoted(type));
}

// One row after another.
absl::StatusOr<std::vector<float>> QueriesOf(const LinkModel& model,
                                             const LinkModel::EdgeType& type,
                                             const std::vector<Asker>& askers) {
  Wanted wanted(model);
  for (const Asker& asker : askers) wanted.Of(type.from, asker.id);
  CLEAVE_RETURN_IF_ERROR(wanted.Load());
  std::vector<float> queries;
  for (const Asker& asker : askers) {
    const std::vector<float>& own = wanted.Of(type.from, asker.id);
    if (own.empty()) return BadInput(Unknown(type.from, asker.id));
    queries.insert(queries.end(), own.begin(), own.end());
    ApplyRelation(type.vector, std::span(queries).last(own.size()));
  }
  return queries;
}

}  // namespace

absl::Status ScorePairs(const LinkModel& model, const std::string& from, PairsFile& file) {
  std::map<std::string, const LinkModel::EdgeType*> types;
  Wanted wanted(model);
  for (const ScoredPair& pair : file.pairs) {
    const LinkModel::EdgeType*& type = types[pair.type];
    if (type == nullptr) {
      CLEAVE_ASSIGN_OR_RETURN(type, model.Find(pair.type, from));
    }
    wanted.Of(type->from, pair.source);
    wanted.Of(type->to, pair.destination);
  }
  CLEAVE_RETURN_IF_ERROR(wanted.Load());
  for (size_t index = 0; index < file.pairs.size(); ++index) {
    ScoredPair& pair = file.pairs[index];
    const LinkModel::EdgeType& type = *types[pair.type];
    std::vector<float> query = wanted.Of(type.from, pair.source);
    const std::vector<float>& other = wanted.Of(type.to, pair.destination);
    if (query.empty()) return file.bad_cell(index, "src", Unknown(type.from, pair.source));
    if (other.empty()) return file.bad_cell(index, "dst", Unknown(type.to, pair.destination));
    ApplyRelation(type.vector, query);
    pair.type = type.name;
    pair.score = LinkScore(query, other);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ScoredPair>> Recommend(
    const LinkModel& model, const LinkModel::EdgeType& type, const std::vector<Asker>& askers,
    size_t count, const std::function<bool(const std::string&)>& offered) {
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<float> queries, QueriesOf(model, type, askers));
  std::vector<TopK> best(askers.size(), TopK(count));
  // The ids that have been among someone's best. Their indices ascend as stable ids do, and so
  // break ties alike.
  std::vector<std::string> listed;
  const auto offer = [&](std::string_view own_type, const std::string& id, auto values) {
    if ((model.typed() && own_type != type.to) || (offered && !offered(id))) return;
    const auto index = static_cast<int32_t>(listed.size());
    for (size_t i = 0; i < askers.size(); ++i) {
      const float score =
          LinkScore(std::span(queries).subspan(i * values.size(), values.size()), values);
      if (!(score > best[i].threshold()) || askers[i].known.contains(id)) continue;
      if (type.from == type.to && id == askers[i].id) continue;
      if (std::ssize(listed) == index) listed.push_back(id);
      best[i].Offer({score, index});
    }
  };
  CLEAVE_RETURN_IF_ERROR(model.ForEachVertex(offer));
  std::vector<ScoredPair> pairs;
  for (size_t i = 0; i < askers.size(); ++i) {
    for (const auto& [score, index] : best[i].Take()) {
      pairs.push_back({askers[i].id, listed[index], type.name, score});
    }
  }
  return pairs;
}

}  // namespace cleave
