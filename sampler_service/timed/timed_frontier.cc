#include "sampler_service/timed/timed_frontier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <stdexcept>

namespace cleave {
namespace {

// An entry travels as its row and the two halves of its cut-off.
using CutoffHalves = std::array<int32_t, 2>;
constexpr size_t kValuesPerEntry = 3;

}  // namespace

void TimedFrontier::Begin(int64_t most, bool ignores_cutoffs) {
  ignores_cutoffs_ = ignores_cutoffs;
  remote_.clear();
  if (ignores_cutoffs) by_position_.resize(graph_.position_count(), kUnnumbered);
  Renumber(most);
}

void TimedFrontier::Renumber(int64_t most) {
  if (!ignores_cutoffs_) numbers_.Reset(std::ssize(entries_) + most);
  for (int32_t number = 0; const TimedVertex& entry : entries_) {
    if (ignores_cutoffs_) {
      FindOrAddVertex(graph_.PositionOf(entry.vertex), number++);
    } else {
      numbers_.FindOrAdd(entry, number++);
    }
  }
}

FrontierExchange::RowsByPart TimedFrontier::Exchange(const FrontierKey& key,
                                                     std::vector<int32_t>& places,
                                                     Fragment& fragment,
                                                     const std::stop_token& stop) const {
  const auto owner_of = [&](const TimedVertex& entry) {
    const auto next = std::ranges::upper_bound(graph_.part_starts, graph_.PositionOf(entry.vertex));
    return next - graph_.part_starts.begin() - 1;
  };
  fragment.receive_counts.assign(graph_.parts(), 0);
  for (const TimedVertex& entry : remote_) ++fragment.receive_counts[owner_of(entry)];
  std::vector<int64_t> next_place(graph_.parts());
  std::exclusive_scan(fragment.receive_counts.begin(), fragment.receive_counts.end(),
                      next_place.begin(), int64_t{0});
  FrontierExchange::RowsByPart wanted(graph_.parts());
  for (const TimedVertex& entry : remote_) {
    const auto owner = owner_of(entry);
    const auto [low, high] = std::bit_cast<CutoffHalves>(entry.cutoff);
    const int32_t row = graph_.PositionOf(entry.vertex) - graph_.part_starts[owner];
    wanted[owner].insert(wanted[owner].end(), {row, low, high});
    places.push_back(static_cast<int32_t>(next_place[owner]++));
  }
  return exchange_.Exchange(key, wanted, stop);
}

void TimedFrontier::End(const FrontierKey& key, std::span<int32_t> sources, Fragment& fragment,
                        const std::stop_token& stop) {
  std::vector<int32_t> places;
  const FrontierExchange::RowsByPart requested = Exchange(key, places, fragment, stop);
  fragment.send_counts.clear();
  for (const std::vector<int32_t>& own : requested) {
    fragment.send_counts.push_back(static_cast<int64_t>(own.size() / kValuesPerEntry));
  }
  const int64_t sent = std::reduce(fragment.send_counts.begin(), fragment.send_counts.end());
  if (sent > 0 && !ignores_cutoffs_) Renumber(sent);
  std::vector<int32_t> send_rows;
  for (const std::vector<int32_t>& own : requested) {
    for (size_t i = 0; i + kValuesPerEntry <= own.size(); i += kValuesPerEntry) {
      if (own[i] < 0 || own[i] >= graph_.rows.size()) {
        throw std::runtime_error("a frontier names a row that this sampler does not know");
      }
      send_rows.push_back(NumberOf({std::bit_cast<int64_t>(CutoffHalves{own[i + 1], own[i + 2]}),
                                    graph_.rows.data()[own[i]].vertex}));
    }
  }
  fragment.send_rows.Assign(send_rows);
  fragment.local_sources = static_cast<int32_t>(entries_.size());
  fragment.remote_sources = static_cast<int32_t>(remote_.size());
  for (size_t i = 0; !remote_.empty() && i < sources.size(); ++i) {
    if (sources[i] < 0) sources[i] = fragment.local_sources + places[~sources[i]];
  }
  if (!ignores_cutoffs_) return;
  for (const std::vector<TimedVertex>* list : {&entries_, &remote_}) {
    for (const TimedVertex& entry : *list)
      by_position_[graph_.PositionOf(entry.vertex)] = kUnnumbered;
  }
}

}  // namespace cleave
