#include "common/graph/edge_split.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "common/graph/sort_distinct.h"
#include "common/graph/time_cuts.h"

namespace cleave {
namespace {

// A type mirrors another if it joins this share of that one's pairs, or of its held-out ones.
constexpr double kMirroredShare = 0.9;

uint64_t PairOf(const TypedEdge& edge) {
  const auto [low, high] = std::minmax(edge.source, edge.destination);
  return static_cast<uint64_t>(low) << 32 | static_cast<uint32_t>(high);
}

using PairsByType = std::vector<std::vector<uint64_t>>;  // Each list ascends.

class MirrorTest {
 public:
  MirrorTest(PairsByType wanted, PairsByType joined)
      : wanted_(std::move(wanted)), joined_(std::move(joined)) {}

  // Whether `type` joins nearly all of the wanted pairs of `other`.
  bool Joins(int32_t type, int32_t other) {
    // Short lists are compared again, which is faster than a look-up and takes no memory.
    constexpr size_t kFewestRemembered = 64;
    if (wanted_[other].size() < kFewestRemembered) return Compare(type, other);
    const auto [entry, is_new] = remembered_.try_emplace({type, other});
    if (is_new) entry->second = Compare(type, other);
    return entry->second;
  }

 private:
  bool Compare(int32_t type, int32_t other) const {
    const double needed = kMirroredShare * static_cast<double>(wanted_[other].size());
    int64_t possible = std::ssize(wanted_[other]);
    for (const uint64_t pair : wanted_[other]) {
      if (!std::ranges::binary_search(joined_[type], pair) && --possible < needed) return false;
    }
    return possible > 0;
  }

  const PairsByType wanted_;
  const PairsByType joined_;
  std::map<std::pair<int32_t, int32_t>, bool> remembered_;
};

struct LabelledPair {
  auto operator<=>(const LabelledPair&) const = default;

  uint64_t pair;
  uint64_t order;  // Random, so that the edges of a pair are not in the order of their labels.
  float label;
  bool trains;
  int8_t direction;  // 1 or -1, by the order of its ends, and 0 for a loop.
};

// In a table that lists each edge both ways, a pair's repeats may differ while each one's reverse
// is a copy. So if nearly all `edges` have a reverse, this keeps only the pairs without repeats.
void SetAsideRepeatsIfListedBothWays(std::vector<LabelledPair>& edges) {
  std::vector<uint64_t> repeated;
  double matched = 0;
  for (auto first = edges.begin(), end = first; first != edges.end(); first = end) {
    int64_t balance = 0;
    for (; end != edges.end() && end->pair == first->pair; ++end) balance += end->direction;
    matched += static_cast<double>(end - first - std::abs(balance));
    if (end - first > 2 || balance != 0 || first->direction == 0) repeated.push_back(first->pair);
  }
  if (matched < kMirroredShare * static_cast<double>(edges.size())) return;
  std::erase_if(edges, [&](const LabelledPair& edge) {
    return std::ranges::binary_search(repeated, edge.pair);
  });
}

// Whether edges between the same two vertices are separate facts. Copies of one fact would hardly
// ever differ in their labels, far less often than edges of different pairs do.
bool PairsHaveLabelsOfTheirOwn(std::vector<LabelledPair> edges) {
  constexpr int64_t kFewestDifferences = 20;
  constexpr double kLeastShareOfChance = 0.2;
  std::ranges::sort(edges);
  SetAsideRepeatsIfListedBothWays(edges);
  std::erase_if(edges, [](const LabelledPair& edge) { return !edge.trains; });
  std::map<float, double> counts;
  int64_t compared = 0;
  int64_t different = 0;
  for (size_t i = 1; i < edges.size(); ++i) {
    if (edges[i].pair != edges[i - 1].pair) continue;
    ++compared;
    ++counts[edges[i].label];
    different += edges[i].label != edges[i - 1].label ? 1 : 0;
  }
  double by_chance = compared;
  for (const auto& [label, count] : counts) by_chance -= count * count / compared;
  return different >= kFewestDifferences && different >= kLeastShareOfChance * by_chance;
}

}  // namespace

void EdgeSplit::Settle(const ScanEdges& scan, std::vector<uint64_t> id_hashes) {
  id_hashes_ = std::move(id_hashes);
  if (rule() == Rule::kByTime) CutByTime(scan);
  scan([&](const TypedEdge& edge) {
    if (!targets_[edge.type] || !IsHeldOut(Assigned(edge))) return;
    held_out_.push_back({PairOf(edge), edge.type});
    if (temporal()) first_held_out_time_ = std::min(first_held_out_time_, edge.time);
  });
  SortDistinct(held_out_);
  if (temporal() && rule() == Rule::kStored) {
    int64_t earliest = kEndOfTime;
    int64_t latest = kTimeless;
    scan([&](const TypedEdge& edge) {
      if (Assigned(edge) != Split::kTrain) return;
      earliest = std::min(earliest, edge.time);
      latest = std::max(latest, edge.time);
    });
    // Training edges that all share one time see each other, and so would see that time's held-out
    // ones too.
    mixes_times_ =
        latest > first_held_out_time_ || (latest == first_held_out_time_ && latest == earliest);
  }
  if (predicts_labels() && rule() != Rule::kAtRandom) SettleLabelled(scan);
  held_out_.shrink_to_fit();
  // A random split keeps each pair's edges together already.
  if (rule() == Rule::kAtRandom || !options_.scores_by_type ||
      std::ranges::count(targets_, true) < 2)
    return;
  std::vector<TypedPair> all;
  scan([&](const TypedEdge& edge) {
    if (targets_[edge.type]) all.push_back({PairOf(edge), edge.type});
  });
  SortDistinct(all);
  FindMirrors(held_out_, all);
  FindMirrors(all, all);
}

void EdgeSplit::SettleLabelled(const ScanEdges& scan) {
  std::vector<LabelledPair> labelled;
  const KeyedRandom random(0, Purpose::kEdgeSplit);
  scan([&](const TypedEdge& edge) {
    if (edge.added || !IsPredicted(edge)) return;
    const bool trains = Assigned(edge) == Split::kTrain;
    const auto direction = static_cast<int8_t>(std::clamp(edge.source - edge.destination, -1, 1));
    labelled.push_back({PairOf(edge), random.With(std::ssize(labelled)).key(),
                        trains ? edge.label : 0, trains, direction});
  });
  pairs_are_separate_ = PairsHaveLabelsOfTheirOwn(std::move(labelled));
}

void EdgeSplit::CutByTime(const ScanEdges& scan) {
  // The model's own cut, so that no later edge changes which labels an earlier one sees.
  if (!options_.trains && options_.trained_before != kTimeless) {
    first_validation_ = first_test_ = options_.trained_before;
    return;
  }
  std::vector<int64_t> times;
  scan([&](const TypedEdge& edge) {
    if (IsPredicted(edge)) times.push_back(edge.time);
  });
  if (std::ssize(times) < kTenths) return;  // Too few to hold any out.
  std::ranges::sort(times);
  const TimeCuts cuts = ChooseTimeCuts(std::move(times), options_.trained_before);
  first_validation_ = cuts.validation;
  first_test_ = cuts.test;
}

// Thousands of types may join one pair, so this does not compare each with each.
void EdgeSplit::FindMirrors(const std::vector<TypedPair>& pairs,
                            const std::vector<TypedPair>& all) {
  const auto by_type = [&](const std::vector<TypedPair>& sorted) {
    PairsByType lists(targets_.size());
    for (const auto& [pair, type] : sorted) lists[type].push_back(pair);
    return lists;
  };
  MirrorTest test(by_type(pairs), by_type(all));
  for (const auto& [pair, type] : all) {
    for (const TypedPair& twin : std::ranges::equal_range(held_out_, pair, {}, &TypedPair::pair)) {
      if (twin.type == type || !(test.Joins(type, twin.type) || test.Joins(twin.type, type)))
        continue;
      mirrors_.insert({{type, twin.type}, {twin.type, type}});
      break;
    }
  }
}

int64_t EdgeSplit::RandomChoice(const TypedEdge& edge, int64_t choices) const {
  const auto key = [this](int32_t vertex, int64_t type) -> int64_t {
    if (!id_hashes_.empty()) return static_cast<int64_t>(id_hashes_[vertex]);
    return type << 32 | (vertex - types_.starts[type]);
  };
  const int64_t one = key(edge.source, types_.relations[edge.type].from);
  const int64_t other = key(edge.destination, types_.relations[edge.type].to);
  return KeyedRandom(0, Purpose::kEdgeSplit)
      .With(std::min(one, other))
      .Below(choices, std::max(one, other));
}

Split EdgeSplit::Assigned(const TypedEdge& edge) const {
  if (edge.IsHeldOut()) return edge.split;
  if (!IsPredicted(edge)) return Split::kNone;
  if (rule() == Rule::kStored) return Split::kTrain;
  if (rule() == Rule::kAtRandom) {
    const int64_t tenth = RandomChoice(edge, kTenths);
    return tenth > 1 ? Split::kTrain : tenth == 0 ? Split::kValidation : Split::kTest;
  }
  if (edge.time < first_validation_) return Split::kTrain;
  const bool validates =
      first_validation_ == first_test_ ? RandomChoice(edge, 2) == 0 : edge.time < first_test_;
  return validates ? Split::kValidation : Split::kTest;
}

std::span<const EdgeSplit::TypedPair> EdgeSplit::Twins(const TypedEdge& edge) const {
  const bool earlier = temporal() && edge.time != kTimeless && edge.time < first_held_out_time_;
  const bool separate = pairs_are_separate_ && targets_[edge.type];
  if (earlier || separate || (rule() == Rule::kAtRandom && IsPredicted(edge))) return {};
  return std::ranges::equal_range(held_out_, PairOf(edge), {}, &TypedPair::pair);
}

Split EdgeSplit::Of(const TypedEdge& edge) const {
  const Split split = Assigned(edge);
  if (split != Split::kTrain) return split;
  const auto gives_away = [&](const TypedPair& twin) {
    return !options_.scores_by_type || twin.type == edge.type ||
           twin.type == types_.relations[edge.type].reverse ||
           mirrors_.contains({twin.type, edge.type});
  };
  return std::ranges::any_of(Twins(edge), gives_away) ? Split::kNone : split;
}

// A model of an edge task reads labels from its messages only if none of those lacks one, as a
// held-out edge would. So it has either labels or held-out edges there, whatever it is run on.
bool EdgeSplit::shares_history() const {
  if (!temporal()) return false;
  if (!predicts_labels()) return options_.trains;
  return options_.trains ? !mixes_times_ && first_held_out_time_ != kEndOfTime
                         : options_.trained_before != kTimeless;
}

bool EdgeSplit::CarriesMessages(const TypedEdge& edge) const {
  const bool held_out = IsHeldOut(Assigned(edge));
  if (held_out && !targets_[edge.type]) return false;
  // Where the split mixes the times, the final embeddings see every training edge.
  if (edge.time != kTimeless && shares_history()) {
    return held_out || !mixes_times_ || !MightGiveAway(edge);
  }
  if (edge.time != kTimeless && temporal() && predicts_labels()) return !held_out;
  return !held_out && !MightGiveAway(edge);
}

EdgeSplitCounts::EdgeSplitCounts(const EdgeSplit& split, const ScanEdges& scan)
    : first_held_out_time(split.first_held_out_time()), mixes_times(split.mixes_times()) {
  std::vector<bool> trained(split.types().starts.back());
  const auto is_counted = [&](const TypedEdge& edge) {
    return split.IsTarget(edge.type) &&
           (!split.predicts_labels() || (!edge.added && edge.HasLabel()));
  };
  scan([&](const TypedEdge& edge) {
    const Split own = split.Of(edge);
    if (!IsHeldOut(own) && split.MightGiveAway(edge) && !split.CarriesMessages(edge)) ++left_out;
    if (!is_counted(edge)) return;
    if (own == Split::kTrain) trained[edge.source] = trained[edge.destination] = true;
    ++(own == Split::kTrain        ? train
       : own == Split::kValidation ? validation
       : own == Split::kTest       ? test
                                   : untrained);
  });
  scan([&](const TypedEdge& edge) {
    if (trained[edge.source] && trained[edge.destination]) return;
    if (is_counted(edge) && IsHeldOut(split.Of(edge))) ++unseen;
  });
}

}  // namespace cleave
