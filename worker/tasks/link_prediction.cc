#include "worker/tasks/link_prediction.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "common/graph/sort_distinct.h"
#include "worker/inference.h"

namespace cleave {
namespace {

constexpr int64_t kQueriesAtOnce = 512;
constexpr int64_t kCandidatesAtOnce = 2048;
constexpr int64_t kVerticesPerQuery = 4;  // As Score lists them.
// Two scores tie if they differ by at most this share of the sum of their terms' magnitudes. The
// candidates' GEMM rounds differently from the answer's own score, and that must not decide between
// vertices with equal embeddings.
constexpr double kTieWithin = 1e-5;

}  // namespace

LinkPrediction::LinkPrediction(Device& device, Collectives& collectives, LinkLossOptions loss,
                               LinkQueries queries, bool reports_ranks,
                               std::array<Metrics, 2> popularity, bool pages_outputs)
    : device_(device),
      collectives_(collectives),
      loss_(device, loss),
      queries_(std::move(queries)),
      reports_ranks_(reports_ranks),
      popularity_(std::move(popularity)),
      known_(device.stream(), queries_.known),
      embeddings_(0, pages_outputs),
      candidates_(device.stream()),
      candidate_rows_(device.stream()),
      query_rows_(device.stream()),
      scores_(device.stream()),
      bounds_(device.stream()),
      higher_counts_(device.stream()) {}

Scores LinkPrediction::TakeScores(Model& model, std::string_view only) {
  width_ = model.options().classes;
  const bool ranks = only.empty() ? reports_ranks_ : !metric::IsOfRanking(only);
  const ParameterBlock vectors = model.relations();
  relations_ = model.parameters().weights().ToHost(vectors.offset, vectors.rows * width_);
  if (inference_ == nullptr) SettleEmbeddings();
  Scores scores;
  scores.validation = Measure(queries_.queries[0], ranks);
  if (only.empty()) scores.test = Measure(queries_.queries[1], ranks);
  scores.finite = std::exchange(not_finite_, 0) == 0;
  scores.baseline = "popularity";
  scores.validation.baseline = popularity_[0];
  scores.test.baseline = popularity_[1];
  embeddings_.Clear();
  return scores;
}

void LinkPrediction::SettleEmbeddings() {
  int64_t not_finite = embeddings_.CountNotFinite();
  collectives_.AllReduce({&not_finite, 1});
  not_finite_ += not_finite;
  embeddings_.Sort();
  loaded_ = {};
}

Matrix LinkPrediction::LoadCandidates(int64_t first, int64_t end) {
  if (std::exchange(loaded_, {first, end}) != std::pair(first, end)) {
    const std::span values = embeddings_.Rows(first, end - first);
    std::vector<int32_t> vertices;
    std::vector<float> rows;
    rows.reserve(values.size());
    for (int64_t i = 0; i < end - first; ++i) {
      const int32_t vertex = embeddings_.vertices()[first + i];
      if (queries_.types.IsRemoved(vertex)) continue;
      vertices.push_back(vertex);
      const std::span row = values.subspan(i * width_, width_);
      rows.insert(rows.end(), row.begin(), row.end());
    }
    candidates_.Assign(vertices);
    candidate_rows_.Assign(rows);
  }
  return Shape(candidate_rows_, candidates_.size(), width_);
}

SplitScores LinkPrediction::Measure(Queries queries, bool ranks) {
  SplitScores scores;
  scores.targets = std::ssize(queries);
  const auto type_of = [&](const LinkQueries::Query& query) {
    return queries_.types.TypeOf(query.answer);
  };
  const bool shares = loss_.options().shares_negatives();
  Outcomes outcomes;
  while (!queries.empty()) {
    const Queries own(queries.begin(),
                      std::ranges::upper_bound(queries, type_of(queries.front()), {}, type_of));
    queries = queries.subspan(own.size());
    if (inference_ == nullptr) {
      MeasureAmongHeld(own, ranks, /*labels=*/true, outcomes);
      continue;
    }
    if (ranks || shares) MeasureByPeriods(own, ranks, outcomes);
    if (!shares) MeasureAtOwnTimes(own, outcomes);
  }
  // Scores that are not finite cannot be sorted.
  if (not_finite_ > 0) return scores;
  outcomes.ranks.AddTo(queries_, scores.metrics);
  scores.ranking = Ranking::Of(std::move(outcomes.labeled_scores));
  if (scores.ranking) scores.ranking->AddTo(scores.metrics);
  return scores;
}

void LinkPrediction::MeasureAmongHeld(Queries queries, bool ranks, bool labels,
                                      Outcomes& outcomes) {
  for (int64_t first = 0; first < std::ssize(queries); first += kQueriesAtOnce) {
    const Queries some =
        queries.subspan(first, std::min(kQueriesAtOnce, std::ssize(queries) - first));
    std::vector<int32_t> vertices;
    std::vector<TimedVertex> anchors;
    for (const LinkQueries::Query& query : some) {
      vertices.insert(vertices.end(), {query.anchor, query.answer, query.negative,
                                       query.is_own_candidate ? query.anchor : -1});
      anchors.push_back({query.time, query.anchor});
    }
    std::vector<float> rows = embeddings_.Gather(vertices, width_, collectives_);
    if (inference_ != nullptr) {
      const std::vector<float> fresh = inference_->GatherAtTimes(anchors);
      for (size_t i = 0; i < some.size(); ++i) {
        std::copy_n(&fresh[i * width_], width_, &rows[i * kVerticesPerQuery * width_]);
      }
    }
    const Tile tile = Score(some, rows);
    if (labels) std::ranges::copy(tile.labeled_scores, std::back_inserter(outcomes.labeled_scores));
    if (!ranks) continue;
    for (size_t i = 0; const double rank : Rank(tile, queries_.types.TypeOf(some[0].answer))) {
      outcomes.ranks.Add(some[i], rank, tile.own_places[i]);
      ++i;
    }
  }
}

void LinkPrediction::MeasureByPeriods(Queries queries, bool ranks, Outcomes& outcomes) {
  // Each period computes every candidate, so there are fewer where those are many.
  constexpr int64_t kMostCandidateRows = 1 << 20;
  const GraphTypes& types = queries_.types;
  const int type = types.TypeOf(queries.front().answer);
  const int64_t periods = std::clamp<int64_t>(
      kMostCandidateRows / queries_.CandidatesOf(queries.front()), 1, kMostPeriods);
  const int64_t size = (std::ssize(queries) - 1) / periods + 1;
  for (int64_t first = 0; first < std::ssize(queries); first += size) {
    const Queries period = queries.subspan(first, std::min(size, std::ssize(queries) - first));
    std::vector<int32_t> vertices;
    for (const LinkQueries::Query& query : period) {
      vertices.push_back(query.answer);
      if (query.negative >= 0) vertices.push_back(query.negative);
    }
    for (int32_t vertex = types.starts[type]; ranks && vertex < types.starts[type + 1]; ++vertex) {
      if (types.ExistsAt(vertex, period.back().time)) vertices.push_back(vertex);
    }
    SortDistinct(vertices);
    std::vector<TimedVertex> wanted;
    wanted.reserve(vertices.size());
    for (const int32_t vertex : vertices) wanted.push_back({period.front().time, vertex});
    embeddings_.Clear();
    inference_->AtTimes(
        wanted, [&](const TargetOutputs& outputs) { Accumulate(outputs.batch, outputs.logits); });
    SettleEmbeddings();
    MeasureAmongHeld(period, ranks, /*labels=*/loss_.options().shares_negatives(), outcomes);
  }
}

void LinkPrediction::MeasureAtOwnTimes(Queries queries, Outcomes& outcomes) {
  constexpr int64_t kTimedQueriesAtOnce = 4096;
  for (int64_t first = 0; first < std::ssize(queries); first += kTimedQueriesAtOnce) {
    const Queries some =
        queries.subspan(first, std::min(kTimedQueriesAtOnce, std::ssize(queries) - first));
    std::vector<TimedVertex> wanted;
    for (const LinkQueries::Query& query : some) {
      for (const int32_t vertex : {query.anchor, query.answer, std::max(query.negative, 0)}) {
        wanted.push_back({query.time, vertex});
      }
    }
    const std::vector<float> computed = inference_->GatherAtTimes(wanted);
    const int64_t each = std::ssize(computed) / std::ssize(some);
    std::vector<float> rows(some.size() * kVerticesPerQuery * width_);
    for (size_t i = 0; i < some.size(); ++i) {
      std::copy_n(&computed[i * each], each, &rows[i * kVerticesPerQuery * width_]);
    }
    std::ranges::copy(Score(some, rows).labeled_scores,
                      std::back_inserter(outcomes.labeled_scores));
  }
}

LinkPrediction::Tile LinkPrediction::Score(Queries queries, std::span<const float> rows) {
  not_finite_ += std::ranges::count_if(rows, [](float value) { return !std::isfinite(value); });
  Tile tile;
  for (const float* own = rows.data(); const LinkQueries::Query& query : queries) {
    double score = 0;
    double negative_score = 0;
    double own_score = 0;
    double size = 0;
    for (int64_t i = 0; i < width_; ++i) {
      const double value = tile.rows.emplace_back(
          own[i] * (relations_.empty() ? 1 : relations_[query.relation * width_ + i]));
      score += value * own[width_ + i];
      size += std::abs(value * own[width_ + i]);
      negative_score += value * own[2 * width_ + i];
      own_score += value * own[3 * width_ + i];
    }
    const double margin = kTieWithin * size;
    tile.bounds.push_back({static_cast<float>(score - margin), static_cast<float>(score + margin),
                           query.first_known, query.end_known});
    tile.own_places.push_back(own_score > score + margin   ? 1
                              : own_score < score - margin ? 0
                                                           : 0.5);
    own += kVerticesPerQuery * width_;
    if (query.negative < 0) continue;
    tile.labeled_scores.push_back({static_cast<float>(score), 1});
    tile.labeled_scores.push_back({static_cast<float>(negative_score), 0});
  }
  return tile;
}

void LinkPrediction::CountHigher(Matrix loaded) {
  const int64_t count = bounds_.size();
  for (int64_t first = 0; first < loaded.rows; first += kCandidatesAtOnce) {
    const Matrix candidates = loaded.Rows(first, std::min(kCandidatesAtOnce, loaded.rows - first));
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
}

std::vector<double> LinkPrediction::Rank(const Tile& tile, int type) {
  const int64_t count = std::ssize(tile.bounds);
  query_rows_.Assign(tile.rows);
  bounds_.Assign(tile.bounds);
  higher_counts_.Assign(std::vector<int64_t>(count));
  const int64_t begin = embeddings_.LowerBound(queries_.types.starts[type]);
  const int64_t end = embeddings_.LowerBound(queries_.types.starts[type + 1]);
  const int64_t most_loaded = embeddings_.paged() ? kCandidatesAtOnce : end - begin;
  for (int64_t first = begin; first < end; first += most_loaded) {
    CountHigher(LoadCandidates(first, std::min(first + most_loaded, end)));
  }
  std::vector<int64_t> higher_counts = higher_counts_.ToHost();
  collectives_.AllReduce(higher_counts);
  std::vector<double> ranks(count);
  std::ranges::transform(higher_counts, ranks.begin(),
                         [](int64_t halves) { return 1 + halves / 2.0; });
  return ranks;
}

}  // namespace cleave
