#include "worker/service/online_links.h"

#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/job/recommendations.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

// A halo's vertices travel to the sampler in one message.
constexpr size_t kVerticesPerHalo = size_t{1} << 22;

Recommender EmbedEveryVertex(const v1::Assignment& assignment, Device& device, Collectives& alone,
                             Model& model, const OnlineLinks::Compute& compute,
                             const std::stop_token& stop) {
  StoreClient store(assignment.store(), stop);
  const GraphTypes types = GraphReader(store, assignment.dataset()).ReadTypes();
  return MakeRecommender(device, alone, model, types, [&](const TakeRows& keep) {
    std::vector<int32_t> vertices;
    for (int32_t vertex = 0; vertex < types.starts.back(); ++vertex) {
      if (!types.IsRemoved(vertex)) vertices.push_back(vertex);
      if (vertices.size() == kVerticesPerHalo) compute(std::exchange(vertices, {}), keep);
    }
    if (!vertices.empty()) compute(vertices, keep);
  });
}

void CheckLinkQuery(const v1::LinkQuery& query, const GraphTypes& types) {
  const bool is_whole = query.destinations().empty()
                            ? query.top() >= 1 && query.top() <= kMaxTop
                            : query.destinations_size() == query.sources_size();
  if (!is_whole || query.edge_type() < 0 || query.edge_type() >= std::ssize(types.relations)) {
    throw std::invalid_argument("the query about links is malformed");
  }
}

}  // namespace

OnlineLinks::OnlineLinks(const v1::Assignment& assignment, Device& device, Collectives& alone,
                         Model& model, const Compute& compute, const std::stop_token& stop)
    : recommender_(EmbedEveryVertex(assignment, device, alone, model, compute, stop)) {}

v1::LinkAnswer OnlineLinks::Answer(const v1::Assignment& assignment, const v1::LinkQuery& query,
                                   const std::stop_token& stop) {
  const GraphTypes& types = recommender_.types();
  CheckLinkQuery(query, types);
  const int edge_type = query.edge_type();
  const GraphTypes::Relation& ends = types.relations[edge_type];
  const std::vector<int32_t> sources = Numbered(query.sources(), ends.from);
  v1::LinkAnswer answer;
  if (!query.destinations().empty()) {
    for (size_t i = 0; const int32_t destination : Numbered(query.destinations(), ends.to)) {
      answer.add_scores(recommender_.Score(edge_type, sources[i++], destination));
    }
    return answer;
  }
  const std::vector<std::string>& ids = IdsOf(assignment, ends.to, stop);
  const KnownLinks* known = query.with_known() ? nullptr : &KnownOf(assignment, edge_type, stop);
  recommender_.Recommend({edge_type, query.top(), known}, sources, stop,
                         [&](int32_t /*source*/, std::span<const ScoredVertex> best) {
                           const int earlier = answer.scores_size();
                           for (const auto& [score, vertex] : best) {
                             if (vertex == ScoredVertex::kNone) break;
                             answer.add_scores(score);
                             answer.add_destinations(ids.at(vertex - types.starts[ends.to]));
                           }
                           answer.add_counts(answer.scores_size() - earlier);
                         });
  return answer;
}

std::vector<int32_t> OnlineLinks::Numbered(std::span<const int32_t> vertices, int type) const {
  const std::vector<int32_t>& starts = recommender_.types().starts;
  std::vector<int32_t> numbers;
  for (const int32_t vertex : vertices) {
    if (vertex < 0 || vertex >= starts[type + 1] - starts[type]) {
      throw std::invalid_argument(absl::StrCat("there is no vertex ", vertex, " of type ", type));
    }
    numbers.push_back(starts[type] + vertex);
  }
  return numbers;
}

const KnownLinks& OnlineLinks::KnownOf(const v1::Assignment& assignment, int edge_type,
                                       const std::stop_token& stop) {
  if (const auto kept = known_.find(edge_type); kept != known_.end()) return kept->second;
  StoreClient store(assignment.store(), stop);
  GraphReader graph(store, assignment.dataset());
  KnownLinks known = ReadKnownLinks(graph, edge_type, recommender_.embeddings());
  return known_.emplace(edge_type, std::move(known)).first->second;
}

const std::vector<std::string>& OnlineLinks::IdsOf(const v1::Assignment& assignment,
                                                   int vertex_type, const std::stop_token& stop) {
  if (const auto kept = ids_.find(vertex_type); kept != ids_.end()) return kept->second;
  std::vector<std::string> ids;
  StoreClient(assignment.store(), stop)
      .ReadIds(assignment.dataset().ref(), vertex_type, [&](const v1::ValueColumn& column) {
        if (column.kind() == v1::ValueColumn::KIND_INTEGER) {
          for (const int64_t id : ValuesIn<int64_t>(column.data())) ids.push_back(absl::StrCat(id));
        }
        for (uint32_t start = 0; const uint32_t end : ValuesIn<uint32_t>(column.ends())) {
          ids.push_back(column.data().substr(start, end - start));
          start = end;
        }
      });
  return ids_.emplace(vertex_type, std::move(ids)).first->second;
}

}  // namespace cleave
