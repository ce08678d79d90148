#include "sampler_service/link_batches.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "common/graph/sort_distinct.h"
#include "sampler_service/host_lists.h"

namespace cleave {
namespace {

// Turns the lists' stable ids into source numbers, and gives `fragment` their counts and the
// shuffle index. Returns the local sources' rows.
std::vector<int32_t> NumberSources(const GraphPart& graph, std::array<HostLists*, 2> lists,
                                   const LinkBatcher::Exchange& exchange, Fragment& fragment) {
  std::vector<int32_t> local;
  std::vector<int32_t> remote;
  for (const HostLists* own : lists) {
    for (const int32_t vertex : own->sources) {
      const int32_t row = graph.RowOf(vertex);
      (row >= 0 ? local : remote).push_back(row >= 0 ? row : graph.PositionOf(vertex));
    }
  }
  SortDistinct(remote);
  std::vector<int32_t> requested = exchange(remote, fragment);
  local.insert(local.end(), requested.begin(), requested.end());
  SortDistinct(local);
  fragment.local_sources = static_cast<int32_t>(local.size());
  fragment.remote_sources = static_cast<int32_t>(remote.size());

  const auto place = [](const std::vector<int32_t>& sorted, int32_t value) {
    return static_cast<int32_t>(std::ranges::lower_bound(sorted, value) - sorted.begin());
  };
  for (int32_t& row : requested) row = place(local, row);
  fragment.send_rows.Assign(requested);
  for (HostLists* own : lists) {
    for (int32_t& vertex : own->sources) {
      const int32_t row = graph.RowOf(vertex);
      vertex = row >= 0 ? place(local, row)
                        : fragment.local_sources + place(remote, graph.PositionOf(vertex));
    }
  }
  return local;
}

void AddList(int32_t source, HostLists& lists) {
  lists.sources.push_back(source);
  lists.EndList();
}

void FillFragment(const HostLists& lists, Fragment& fragment) {
  fragment.destinations = static_cast<int32_t>(lists.offsets.size()) - 1;
  lists.CopyTo(fragment);
}

}  // namespace

TrainingEdges::TrainingEdges(const EdgeSplit& split, const ScanEdges& scan)
    : temporal(split.temporal()), before(split.first_held_out_time()) {
  scan([&](const TypedEdge& edge) {
    has_timeless_messages = has_timeless_messages || edge.time == kTimeless;
    if (split.Of(edge) != Split::kTrain) return;
    if (split.predicts_labels() && edge.added) return;
    edges.push_back({edge.source, edge.destination, edge.type, edge.place, edge.time});
  });
  if (edges.empty()) {
    throw std::invalid_argument(
        split.rule() != EdgeSplit::Rule::kByTime ? "no edge is left to train on"
        : split.predicts_labels()
            ? "every labelled edge has the same time; give a split"
            : "every edge has the same time; set link.temporal: false, or give a split");
  }
  if (!temporal) return;
  std::ranges::stable_sort(edges, {}, &Edge::time);
  if (edges.back().time <= before) return;
  throw std::invalid_argument(
      "a training edge is later than a validation or test edge; split them by time, or set "
      "link.temporal: false");
}

LinkBatcher::LinkBatcher(const GraphPart& graph, const GraphTypes& types,
                         const LinkOptions& options, int64_t seed, int64_t batch_size,
                         const std::shared_ptr<Stream>& stream)
    : graph_(graph),
      types_(types),
      options_(options),
      seed_(seed),
      batch_size_(batch_size),
      excluded_destinations_(stream),
      excluded_sources_(stream) {
  const TrainingEdges& training = *options.training;
  // If even the last batch has no older edge, as when training has one year, time order would
  // leave every batch without messages. They are then chosen as if there were no times.
  in_time_order_ = training.temporal &&
                   training.edges[StartOf(StepsPerEpoch() - 1)].time > training.edges.front().time;
  excludes_batch_ = !in_time_order_ || training.has_timeless_messages;
}

int64_t LinkBatcher::StepsPerEpoch() const {
  if (options_.steps_per_epoch > 0) return options_.steps_per_epoch;
  return (std::ssize(options_.training->edges) - 1) / batch_size_ + 1;
}

int64_t LinkBatcher::StartOf(int64_t slice) const {
  const int64_t count = std::ssize(options_.training->edges);
  const __int128 start = options_.steps_per_epoch > 0 ? __int128{count} * slice / StepsPerEpoch()
                                                      : __int128{batch_size_} * slice;
  return static_cast<int64_t>(std::min<__int128>(start, count));
}

int64_t LinkBatcher::Choose(int64_t step) {
  const std::vector<TrainingEdges::Edge>& edges = options_.training->edges;
  const int64_t steps = StepsPerEpoch();
  const KeyedRandom order = BatchOrderRandom(seed_, step / steps);
  const int64_t slice = in_time_order_ ? Permuted(order, steps, step % steps) : step % steps;
  step_ = step;
  batch_.clear();
  for (int64_t place = StartOf(slice); place < StartOf(slice + 1); ++place) {
    batch_.push_back(edges[in_time_order_ ? place : Permuted(order, std::ssize(edges), place)]);
  }
  exclusions_ = {};
  if (excludes_batch_) ExcludeBatch();
  if (in_time_order_) {
    // That leaves out the batch itself, and keeps what went between the same ends earlier.
    exclusions_.before = batch_.empty() ? kTimeless : batch_.front().time;
    exclusions_.pairs_only_timeless = true;
  } else if (options_.training->temporal) {
    exclusions_.before = edges.front().time + 1;
  }
  return std::ssize(batch_);
}

// As for a held-out pair, any edge between the two ends could give the answer away.
void LinkBatcher::ExcludeBatch() {
  std::vector<std::pair<int32_t, int32_t>> excluded;
  for (const TrainingEdges::Edge& edge : batch_) {
    excluded.emplace_back(edge.destination, edge.source);
    excluded.emplace_back(edge.source, edge.destination);
  }
  SortDistinct(excluded);
  const auto destinations = std::views::keys(excluded);
  const auto sources = std::views::values(excluded);
  excluded_destinations_.Assign(std::vector(destinations.begin(), destinations.end()));
  excluded_sources_.Assign(std::vector(sources.begin(), sources.end()));
  exclusions_ = {kEndOfTime, excluded_destinations_.data(), excluded_sources_.data(),
                 std::ssize(excluded)};
}

// LinkTargets on the host, with stable ids as the sources of the first two.
struct LinkBatcher::Lists {
  HostLists anchors;
  HostLists candidates;
  HostLists relations;
  std::vector<int32_t> answers;
  std::vector<int64_t> edge_ids;
};

void LinkBatcher::AddTarget(int64_t place, Lists& lists) const {
  const TrainingEdges::Edge& edge = batch_[place];
  AddList(edge.source, lists.anchors);
  AddList(edge.type, lists.relations);
  if (options_.negatives == kAllNegatives) {
    const int64_t first = types_.RankOf(types_.starts[types_.relations[edge.type].to]);
    lists.answers.push_back(static_cast<int32_t>(types_.RankOf(edge.destination) - first));
    return;
  }
  const KeyedRandom random = KeyedRandom(seed_, Purpose::kNegatives).With(step_).With(place);
  lists.candidates.sources.push_back(edge.destination);
  if (options_.negatives == 0) lists.edge_ids.push_back(EdgeId(edge.destination, edge.place));
  for (int i = 0; i < options_.negatives; ++i) {
    lists.candidates.sources.push_back(types_.SampleAnother(edge.destination, random, i));
  }
  lists.candidates.EndList();
}

std::vector<int32_t> LinkBatcher::Arrange(int64_t begin, int64_t end, const Exchange& exchange,
                                          LinkTargets& links) const {
  std::vector<std::vector<int64_t>> owned(types_.vertex_types());
  for (int64_t place = begin; place < end; ++place) {
    const auto& edge = batch_[place];
    if (graph_.RowOf(edge.destination) >= 0) owned[types_.relations[edge.type].to].push_back(place);
  }
  Lists lists;
  auto& [anchors, candidates, relations, answers, edge_ids] = lists;
  links.anchors.run_starts = links.candidates.run_starts = {0};
  for (int type = 0; type < types_.vertex_types(); ++type) {
    for (const int64_t place : owned[type]) AddTarget(place, lists);
    if (options_.negatives == kAllNegatives && !owned[type].empty()) {
      for (int32_t vertex = types_.starts[type]; vertex < types_.starts[type + 1]; ++vertex) {
        if (!types_.IsRemoved(vertex)) AddList(vertex, candidates);
      }
    }
    links.anchors.run_starts.push_back(std::ssize(anchors.offsets) - 1);
    links.candidates.run_starts.push_back(std::ssize(candidates.offsets) - 1);
  }

  std::vector<int32_t> rows =
      NumberSources(graph_, {&anchors, &candidates}, exchange, links.anchors);
  links.candidates.local_sources = links.anchors.local_sources;
  links.candidates.remote_sources = links.anchors.remote_sources;
  links.relations.local_sources = static_cast<int32_t>(types_.relations.size());
  FillFragment(anchors, links.anchors);
  FillFragment(candidates, links.candidates);
  FillFragment(relations, links.relations);
  links.answers.Assign(answers);
  links.candidates.edge_ids.Assign(edge_ids);
  return rows;
}

}  // namespace cleave
