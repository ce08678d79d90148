#include "common/graph/time_cuts.h"

#include <algorithm>
#include <span>

#include "common/graph/sort_distinct.h"

namespace cleave {
namespace {

// Edges of one time stay together, so with few distinct times, such as years, the cuts at the last
// two tenths can leave a split empty. This moves them until each split has a time of its own.
TimeCuts GiveEachSplitATime(TimeCuts cuts, std::span<const int64_t> distinct,
                            int64_t trained_before) {
  constexpr size_t kSplits = 3;
  if (distinct.size() < kSplits) return {distinct.back(), distinct.back()};
  const int64_t test = std::max(cuts.test, distinct[2]);
  const int64_t last_before_test = *--std::ranges::lower_bound(distinct, test);
  // Validation shares the test's time sooner than take one that the starting weights trained on.
  const bool would_leak = last_before_test < trained_before && trained_before <= cuts.validation;
  return {would_leak ? cuts.validation : std::clamp(cuts.validation, distinct[1], last_before_test),
          test};
}

}  // namespace

TimeCuts ChooseTimeCuts(std::vector<int64_t> times, int64_t trained_before) {
  constexpr size_t kTenths = 10;
  const size_t tenth = std::max<size_t>(1, times.size() / kTenths);
  const TimeCuts tenths = {times[times.size() - 2 * tenth], times[times.size() - tenth]};
  // An append of older edges, or a removal, can move the tenths back into what the starting weights
  // were trained on. Validation and test then take half each of the edges that those have not seen.
  const std::span unseen(std::ranges::lower_bound(times, trained_before), times.end());
  if (!unseen.empty() && tenths.validation < unseen.front()) {
    return {unseen.front(), unseen[unseen.size() / 2]};
  }
  SortDistinct(times);
  return GiveEachSplitATime(tenths, times, trained_before);
}

}  // namespace cleave
