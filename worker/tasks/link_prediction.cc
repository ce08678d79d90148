#include "worker/tasks/link_prediction.h"

#include <cmath>
#include <numeric>
#include <utility>

namespace cleave {
namespace {

constexpr int64_t kQueriesAtOnce = 512;
constexpr int64_t kCandidatesAtOnce = 2048;
constexpr int64_t kVerticesPerQuery = 3;  // Its anchor, answer and negative.
// Two scores tie if they differ by at most this share of the sum of their terms' magnitudes. The
// candidates' GEMM rounds differently from the answer's own score, and that must not decide between
// vertices with equal embeddings.
constexpr double kTieWithin = 1e-5;

}  // namespace

LinkPrediction::LinkPrediction(Device& device, Collectives& collectives, int negatives,
                               LinkQueries queries, bool reports_ranks,
                               std::array<Metrics, 2> popularity)
    : device_(device),
      collectives_(collectives),
      loss_(device, negatives),
      queries_(std::move(queries)),
      reports_ranks_(reports_ranks),
      popularity_(std::move(popularity)),
      known_(device.stream(), queries_.known),
      candidates_(device.stream()),
      candidate_rows_(device.stream()),
      query_rows_(device.stream()),
      scores_(device.stream()),
      bounds_(device.stream()),
      higher_counts_(device.stream()) {}

void LinkPrediction::Accumulate(const Batch& batch, Matrix embeddings) {
  const size_t earlier = embeddings_.size();
  const size_t added = embeddings.rows * embeddings.columns;
  embeddings_.resize(earlier + added);
  device_.stream()->CopyOut(embeddings_.data() + earlier, embeddings.data, added * sizeof(float));
  for (const int64_t vertex : batch.vertex_ids.ToHost(0, embeddings.rows)) {
    places_.emplace_back(vertex, places_.size());
  }
}

Scores LinkPrediction::TakeScores(Model& model, std::string_view only) {
  width_ = model.options().classes;
  int64_t not_finite =
      std::ranges::count_if(embeddings_, [](float value) { return !std::isfinite(value); });
  collectives_.AllReduce({&not_finite, 1});
  Scores scores;
  scores.finite = not_finite == 0;
  if (!scores.finite) return scores;

  std::erase_if(places_, [&](const auto& place) { return queries_.types.IsRemoved(place.first); });
  std::ranges::sort(places_);
  const bool ranks = only.empty() ? reports_ranks_ : !metric::IsOfRanking(only);
  if (ranks) UploadCandidates();
  const ParameterBlock vectors = model.relations();
  const std::vector<float> relations =
      model.parameters().weights().ToHost(vectors.offset, vectors.rows * width_);
  scores.validation = Measure(queries_.queries[0], relations, ranks);
  if (only.empty()) scores.test = Measure(queries_.queries[1], relations, ranks);
  scores.baseline = "popularity";
  scores.validation.baseline = popularity_[0];
  scores.test.baseline = popularity_[1];
  embeddings_.clear();
  places_.clear();
  return scores;
}

void LinkPrediction::UploadCandidates() {
  std::vector<int32_t> vertices;
  std::vector<float> rows;
  rows.reserve(embeddings_.size());
  for (const auto& [vertex, row] : places_) {
    vertices.push_back(vertex);
    std::copy_n(&embeddings_[row * width_], width_, std::back_inserter(rows));
  }
  candidates_.Assign(vertices);
  candidate_rows_.Assign(rows);
}

SplitScores LinkPrediction::Measure(Queries queries, std::span<const float> relations, bool ranks) {
  SplitScores scores;
  scores.targets = std::ssize(queries);
  const auto type_of = [&](const LinkQueries::Query& query) {
    return queries_.types.TypeOf(query.answer);
  };
  RankTally tally;
  std::vector<LabeledScore> labeled_scores;
  while (!queries.empty()) {
    const int type = type_of(queries.front());
    const int64_t size = std::min(
        kQueriesAtOnce, std::ranges::upper_bound(queries, type, {}, type_of) - queries.begin());
    const Tile tile = Score(queries.first(size), relations, labeled_scores);
    queries = queries.subspan(size);
    if (!ranks) continue;
    for (const double rank : Rank(tile, type)) tally.Add(rank);
  }
  tally.AddTo(scores.metrics);
  scores.ranking = Ranking::Of(std::move(labeled_scores));
  if (scores.ranking) scores.ranking->AddTo(scores.metrics);
  return scores;
}

std::vector<float> LinkPrediction::GatherEmbeddings(Queries queries) {
  std::vector<int32_t> own_rows;
  std::vector<float> own_values;
  int32_t row = 0;
  for (const LinkQueries::Query& query : queries) {
    for (const int32_t vertex : {query.anchor, query.answer, query.negative}) {
      const auto place = std::ranges::lower_bound(places_, std::pair(vertex, 0));
      if (place != places_.end() && place->first == vertex) {
        own_rows.push_back(row);
        const float* values = &embeddings_[place->second * width_];
        own_values.insert(own_values.end(), values, values + width_);
      }
      ++row;
    }
  }
  return collectives_.AllGatherRows(row, width_, own_rows, own_values);
}

LinkPrediction::Tile LinkPrediction::Score(Queries queries, std::span<const float> relations,
                                           std::vector<LabeledScore>& labeled_scores) {
  const std::vector<float> rows = GatherEmbeddings(queries);
  Tile tile;
  for (const float* own = rows.data(); const LinkQueries::Query& query : queries) {
    double score = 0;
    double negative_score = 0;
    double size = 0;
    for (int64_t i = 0; i < width_; ++i) {
      const double value = tile.rows.emplace_back(
          own[i] * (relations.empty() ? 1 : relations[query.relation * width_ + i]));
      score += value * own[width_ + i];
      size += std::abs(value * own[width_ + i]);
      negative_score += value * own[2 * width_ + i];
    }
    tile.bounds.push_back({static_cast<float>(score - kTieWithin * size),
                           static_cast<float>(score + kTieWithin * size), query.first_known,
                           query.end_known});
    own += kVerticesPerQuery * width_;
    if (query.negative < 0) continue;
    labeled_scores.push_back({static_cast<float>(score), 1});
    labeled_scores.push_back({static_cast<float>(negative_score), 0});
  }
  return tile;
}

std::vector<double> LinkPrediction::Rank(const Tile& tile, int type) {
  const int64_t count = std::ssize(tile.bounds);
  query_rows_.Assign(tile.rows);
  bounds_.Assign(tile.bounds);
  higher_counts_.Assign(std::vector<int64_t>(count));
  const auto start_of = [&](int own) {
    return std::ranges::lower_bound(places_, std::pair(queries_.types.starts[own], 0)) -
           places_.begin();
  };
  const Matrix all = Shape(candidate_rows_, std::ssize(places_), width_);
  const int64_t end = start_of(type + 1);
  for (int64_t first = start_of(type); first < end; first += kCandidatesAtOnce) {
    const Matrix candidates = all.Rows(first, std::min(kCandidatesAtOnce, end - first));
    const Matrix scores = Shape(scores_, count, candidates.rows);
    // Rounded operands would break ties with the answers' scores, which the host has computed.
    device_.RunFused(
        FusedOperations{MatMul{.left = Shape(query_rows_, count, width_),
                               .right = Transposed(candidates),
                               .out = scores,
                               .exact = true},
                        CountHigherScores{scores, bounds_.data(), candidates_.data() + first,
                                          known_.data(), higher_counts_.data()}});
  }
  std::vector<int64_t> higher_counts = higher_counts_.ToHost();
  collectives_.AllReduce(higher_counts);
  std::vector<double> ranks(count);
  std::ranges::transform(higher_counts, ranks.begin(),
                         [](int64_t halves) { return 1 + halves / 2.0; });
  return ranks;
}

}  // namespace cleave
