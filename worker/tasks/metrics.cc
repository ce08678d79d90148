#include "worker/tasks/metrics.h"

#include <algorithm>
#include <utility>

#include "common/graph/metric_names.h"
#include "worker/collectives/collectives.h"

namespace cleave {

std::optional<Ranking> Ranking::Of(std::vector<LabeledScore> labeled_scores) {
  constexpr int64_t kCurveSteps = 100;
  Ranking ranking;
  ranking.negatives = std::ranges::count(labeled_scores, 0, &LabeledScore::positive);
  ranking.positives = std::ssize(labeled_scores) - ranking.negatives;
  if (ranking.positives == 0 || ranking.negatives == 0) return std::nullopt;
  std::ranges::sort(labeled_scores, std::greater(), &LabeledScore::score);
  const auto positives = static_cast<double>(ranking.positives);
  int64_t found = 0;
  int64_t negatives_below = ranking.negatives;
  int64_t last_step = -1;
  for (auto tie = labeled_scores.begin(), end = tie; tie != labeled_scores.end(); tie = end) {
    end = std::ranges::upper_bound(tie, labeled_scores.end(), tie->score, std::greater(),
                                   &LabeledScore::score);
    const int64_t tied_negatives = std::ranges::count(tie, end, 0, &LabeledScore::positive);
    const int64_t tied_positives = end - tie - tied_negatives;
    negatives_below -= tied_negatives;
    if (tied_positives == 0) continue;
    found += tied_positives;
    const double precision =
        static_cast<double>(found) / static_cast<double>(end - labeled_scores.begin());
    ranking.roc_auc += tied_positives * (negatives_below + tied_negatives / 2.0);
    ranking.average_precision += tied_positives * precision;
    const int64_t step = found * kCurveSteps / ranking.positives;
    if (std::exchange(last_step, step) != step) {
      ranking.curve.push_back({found / positives, precision});
    }
  }
  ranking.roc_auc /= positives * ranking.negatives;
  ranking.average_precision /= positives;
  return ranking;
}

Ranking Ranking::ByChance(int64_t positives, int64_t negatives) {
  return {positives, negatives, 0.5, 1.0 * positives / (positives + negatives)};
}

void Ranking::AddTo(Metrics& metrics) const {
  metrics[metric::kRocAuc] = roc_auc;
  metrics[metric::kAveragePrecision] = average_precision;
}

void RankTally::Add(double rank) {
  ++count_;
  reciprocals_ += 1 / rank;
  for (size_t i = 0; const int most : {1, 3, 10}) hits_[i++] += rank <= most ? 1 : 0;
}

void RankTally::AddTo(Metrics& metrics) const {
  if (count_ == 0) return;
  metrics[metric::kMrr] = reciprocals_ / count_;
  for (size_t i = 0; const char* name : {metric::kHitsAt1, metric::kHitsAt3, metric::kHitsAt10}) {
    metrics[name] = static_cast<double>(hits_[i++]) / count_;
  }
}

void AllReduceMatches(Collectives& collectives, std::vector<Matches>& matches) {
  static_assert(sizeof(Matches) == Matches::kCounts * sizeof(int64_t));
  collectives.AllReduce(
      {reinterpret_cast<int64_t*>(matches.data()), matches.size() * Matches::kCounts});
}

}  // namespace cleave
