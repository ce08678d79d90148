#include "worker/tasks/metrics.h"

#include <algorithm>
#include <cmath>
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

void TopTally::AddTo(int top_count, Metrics& metrics) {
  std::ranges::sort(answers_);
  for (const int top : {10, 20, top_count}) {
    if (top == 0 || answers_.empty()) continue;
    // By user: the sums over its lists of recall and of NDCG, and the count of those lists.
    std::map<int64_t, std::array<double, 3>> sums;
    for (auto next = answers_.begin(); next != answers_.end();) {
      const auto [user, time, first_rank] = *next;
      double count = 0;
      double hits = 0;
      double gain = 0;
      double best_gain = 0;
      for (; next != answers_.end() && std::get<0>(*next) == user && std::get<1>(*next) == time;
           ++next) {
        const double place = std::get<2>(*next) + count++;
        if (count <= top) best_gain += 1 / std::log2(1 + count);
        if (place > top) continue;
        ++hits;
        gain += 1 / std::log2(1 + place);
      }
      auto& [recall, ndcg, lists] = sums[user];
      recall += hits / count;
      ndcg += gain / best_gain;
      ++lists;
    }
    double& recall = metrics[std::string(metric::kRecallAt) + std::to_string(top)] = 0;
    double& ndcg = metrics[std::string(metric::kNdcgAt) + std::to_string(top)] = 0;
    for (const auto& [user, own] : sums) {
      recall += own[0] / own[2] / static_cast<double>(sums.size());
      ndcg += own[1] / own[2] / static_cast<double>(sums.size());
    }
  }
}

void AllReduceMatches(Collectives& collectives, std::vector<Matches>& matches) {
  static_assert(sizeof(Matches) == Matches::kCounts * sizeof(int64_t));
  collectives.AllReduce(
      {reinterpret_cast<int64_t*>(matches.data()), matches.size() * Matches::kCounts});
}

}  // namespace cleave
