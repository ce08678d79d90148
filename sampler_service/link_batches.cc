#include "sampler_service/link_batches.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "common/graph/limits.h"
#include "common/graph/sort_distinct.h"
#include "sampler_service/host_lists.h"

namespace cleave {
namespace {

// It may have come from another process.
void CheckEdgeFits(const TrainingEdges::Edge& edge, const GraphTypes& types) {
  const auto [low, high] = std::minmax(edge.source, edge.destination);
  if (low < 0 || high >= types.starts.back() || edge.type < 0 ||
      edge.type >= std::ssize(types.relations)) {
    throw std::runtime_error("another sampler sent an edge that the graph cannot have");
  }
}

}  // namespace

bool LinkBatcher::SharesNegatives() const {
  return options_.shares_sample || options_.negatives == kAllNegatives;
}

int64_t LinkBatcher::StepsPerEpoch() const {
  if (options_.steps_per_epoch > 0) return options_.steps_per_epoch;
  return (options_.training->size() - 1) / batch_size_ + 1;
}

int64_t LinkBatcher::StartOf(int64_t slice) const {
  const int64_t count = options_.training->size();
  const __int128 start = options_.steps_per_epoch > 0 ? __int128{count} * slice / StepsPerEpoch()
                                                      : __int128{batch_size_} * slice;
  return static_cast<int64_t>(std::min<__int128>(start, count));
}

int64_t LinkBatcher::Choose(int64_t step, const std::stop_token& stop) {
  const int64_t steps = StepsPerEpoch();
  const KeyedRandom order = BatchOrderRandom(seed_, step / steps);
  // A period is a run of an epoch's slices, and its edges are shuffled only among those.
  const bool has_periods = options_.training->temporal() && SharesNegatives();
  const int64_t slices = has_periods ? (steps - 1) / kMostPeriods + 1 : steps;
  const int64_t slice = has_periods ? Permuted(order, steps, step % steps) : step % steps;
  const int64_t first = StartOf(slice / slices * slices);
  const int64_t size = StartOf((slice / slices + 1) * slices) - first;
  step_ = step;
  std::vector<int64_t> numbers;
  for (int64_t place = StartOf(slice); place < StartOf(slice + 1); ++place) {
    numbers.push_back(first + Permuted(order, size, place - first));
  }
  // The period's first and last edge come too, for their times.
  if (size > 0) numbers.insert(numbers.end(), {first, first + size - 1});
  batch_ = options_.training->Gather(numbers, step, exchange_, stop);
  if (size > 0) {
    period_start_ = batch_[batch_.size() - 2].time;
    period_end_ = batch_.back().time;
    batch_.resize(batch_.size() - 2);
  }
  excluded_.clear();
  for (const TrainingEdges::Edge& edge : batch_) {
    CheckEdgeFits(edge, types_);
    excluded_.emplace_back(edge.destination, edge.source);
    excluded_.emplace_back(edge.source, edge.destination);
  }
  SortDistinct(excluded_);
  return std::ssize(batch_);
}

int64_t LinkBatcher::CutoffFor(int64_t time) const {
  return options_.training->has_one_time() ? CutoffAfter(time) : time;
}

std::vector<int32_t> LinkBatcher::SharedNegatives(int type) const {
  const int64_t first = types_.RankOf(types_.starts[type]);
  const int64_t count = types_.RankOf(types_.starts[type + 1]) - first;
  const int64_t wanted = options_.negatives == kAllNegatives ? count : options_.negatives;
  const KeyedRandom random = KeyedRandom(seed_, Purpose::kNegatives).With(step_).With(-1 - type);
  std::vector<int32_t> negatives;
  for (int64_t i = 0; i < count && std::ssize(negatives) < wanted; ++i) {
    const int32_t vertex =
        types_.VertexAt(first + (wanted < count ? Permuted(random, count, i) : i));
    if (types_.ExistsAt(vertex, period_end_)) negatives.push_back(vertex);
  }
  // A softmax over all needs each answer among them, even one that is dated after its own edge.
  for (size_t i = 0; !options_.shares_sample && !types_.times.empty() && i < batch_.size(); ++i) {
    if (types_.relations[batch_[i].type].to == type) negatives.push_back(batch_[i].destination);
  }
  SortDistinct(negatives);
  return negatives;
}

// LinkTargets on the host. Until they are numbered, the sources of the first three index `ends`.
struct LinkBatcher::Lists {
  void AddEnd(TimedVertex end, HostLists& lists) {
    lists.sources.push_back(static_cast<int32_t>(ends.size()));
    ends.push_back(end);
  }
  void AddList(TimedVertex end, HostLists& lists) {
    AddEnd(end, lists);
    lists.EndList();
  }

  HostLists anchors;
  HostLists candidates;
  HostLists positives;
  HostLists relations;
  std::vector<TimedVertex> ends;
  std::vector<int32_t> answers;
  std::vector<int64_t> edge_ids;
};

void LinkBatcher::AddTarget(int64_t place, std::span<const int32_t> shared, Lists& lists) const {
  const TrainingEdges::Edge& edge = batch_[place];
  const int64_t cutoff = CutoffFor(edge.time);
  lists.AddList({cutoff, edge.source}, lists.anchors);
  lists.relations.sources.push_back(edge.type);
  lists.relations.EndList();
  if (SharesNegatives()) {
    const auto found = std::ranges::lower_bound(shared, edge.destination);
    const bool is_shared = found != shared.end() && *found == edge.destination;
    lists.answers.push_back(is_shared ? static_cast<int32_t>(found - shared.begin()) : -1);
    if (options_.shares_sample) {
      lists.AddList({CutoffFor(period_start_), edge.destination}, lists.positives);
    }
    return;
  }
  const KeyedRandom random = KeyedRandom(seed_, Purpose::kNegatives).With(step_).With(place);
  lists.AddEnd({cutoff, edge.destination}, lists.candidates);
  if (options_.negatives == 0) lists.edge_ids.push_back(EdgeId(edge.destination, edge.place));
  for (int i = 0; i < options_.negatives; ++i) {
    lists.AddEnd({cutoff, types_.SampleAnother(edge.destination, random, i, edge.time)},
                 lists.candidates);
  }
  lists.candidates.EndList();
}

void LinkBatcher::Arrange(int64_t begin, int64_t end, const NumberEnds& number,
                          LinkTargets& links) const {
  std::vector<std::vector<int64_t>> owned(types_.vertex_types());
  for (int64_t place = begin; place < end; ++place) {
    const auto& edge = batch_[place];
    if (graph_.RowOf(edge.destination) >= 0) owned[types_.relations[edge.type].to].push_back(place);
  }
  Lists lists;
  links.anchors.run_starts = links.candidates.run_starts = {0};
  for (int type = 0; type < types_.vertex_types(); ++type) {
    const std::vector<int32_t> shared =
        SharesNegatives() && !owned[type].empty() ? SharedNegatives(type) : std::vector<int32_t>();
    for (const int64_t place : owned[type]) AddTarget(place, shared, lists);
    for (const int32_t vertex : shared) {
      lists.AddList({CutoffFor(period_start_), vertex}, lists.candidates);
    }
    links.anchors.run_starts.push_back(std::ssize(lists.anchors.offsets) - 1);
    links.candidates.run_starts.push_back(std::ssize(lists.candidates.offsets) - 1);
  }

  const auto fill = [](const HostLists& own, Fragment& fragment) {
    fragment.destinations = static_cast<int32_t>(own.offsets.size()) - 1;
    own.CopyTo(fragment);
  };
  const std::vector<int32_t> numbers = number(lists.ends, links.anchors);
  for (const auto& [own, fragment] :
       {std::pair(&lists.anchors, &links.anchors), std::pair(&lists.candidates, &links.candidates),
        std::pair(&lists.positives, &links.positives)}) {
    if (own == &lists.positives && !options_.shares_sample) continue;
    for (int32_t& source : own->sources) source = numbers[source];
    fragment->local_sources = links.anchors.local_sources;
    fragment->remote_sources = links.anchors.remote_sources;
    fill(*own, *fragment);
  }
  links.relations.local_sources = static_cast<int32_t>(types_.relations.size());
  fill(lists.relations, links.relations);
  links.answers.Assign(lists.answers);
  links.candidates.edge_ids.Assign(lists.edge_ids);
}

}  // namespace cleave
