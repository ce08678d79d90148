#include "worker/tasks/metrics.h"

#include <algorithm>

#include "worker/collectives/collectives.h"

namespace cleave {

std::optional<double> RocAuc(std::vector<Rated> ratings) {
  std::ranges::sort(ratings, {}, &Rated::score);
  double positives = 0;
  double negatives = 0;
  double wins = 0;
  for (auto tie = ratings.begin(); tie != ratings.end();) {
    const auto end = std::ranges::upper_bound(tie, ratings.end(), tie->score, {}, &Rated::score);
    const auto tied_negatives =
        static_cast<double>(std::ranges::count(tie, end, 0, &Rated::positive));
    const double tied_positives = static_cast<double>(end - tie) - tied_negatives;
    wins += tied_positives * (negatives + tied_negatives / 2);
    positives += tied_positives;
    negatives += tied_negatives;
    tie = end;
  }
  if (positives == 0 || negatives == 0) return std::nullopt;
  return wins / (positives * negatives);
}

void SumMatches(Collectives& collectives, std::vector<Matches>& matches) {
  static_assert(sizeof(Matches) == Matches::kCounts * sizeof(int64_t));
  collectives.Sum({reinterpret_cast<int64_t*>(matches.data()), matches.size() * Matches::kCounts});
}

}  // namespace cleave
