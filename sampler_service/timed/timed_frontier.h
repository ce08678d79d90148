#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <stop_token>
#include <vector>

#include "sampler_service/batch_builder.h"
#include "sampler_service/timed/source_numbers.h"

namespace cleave {

// One part's frontier in a temporal batch. An entry is a vertex and a cut-off, and equal entries
// merge, so targets that share a date share their rows. Each layer adds its sources to it, as a
// Fragment numbers them. One thread at a time uses it.
class TimedFrontier {
 public:
  // `context` must outlive it.
  explicit TimedFrontier(const SamplerContext& context)
      : graph_(context.graph), exchange_(context.exchange) {}

  // Starts a batch. The part must own these vertices. They may repeat.
  void Start(std::span<const TimedVertex> targets) {
    entries_.assign(targets.begin(), targets.end());
  }
  const std::vector<TimedVertex>& entries() const { return entries_; }

  // A layer calls Begin with the most sources that it has, then NumberOf for each, and then End.
  // A vertex's input row is the same at any time, so with `ignores_cutoffs`, which is for the input
  // layer, each vertex is one source.
  void Begin(int64_t most, bool ignores_cutoffs);
  // Negative for another part's vertex, until End.
  int32_t NumberOf(TimedVertex source) {
    const int32_t position = graph_.PositionOf(source.vertex);
    const bool is_local = position >= graph_.first_position() && position < graph_.end_position();
    std::vector<TimedVertex>& list = is_local ? entries_ : remote_;
    const auto place = static_cast<int32_t>(list.size());
    const int32_t next = is_local ? place : ~place;
    const int32_t number =
        ignores_cutoffs_ ? FindOrAddVertex(position, next) : numbers_.FindOrAdd(source, next);
    if (number == next) list.push_back(source);
    return number;
  }
  // Exchanges the remote sources with the other parts, which make the same call. It gives them
  // their final numbers in `sources`, and `fragment` its counts of sources and its shuffle index.
  void End(const FrontierKey& key, std::span<int32_t> sources, Fragment& fragment,
           const std::stop_token& stop);

 private:
  static constexpr int32_t kUnnumbered = std::numeric_limits<int32_t>::min();

  int32_t FindOrAddVertex(int32_t position, int32_t next) {
    int32_t& number = by_position_[position];
    if (number == kUnnumbered) number = next;
    return number;
  }
  // Forgets the last layer's numbers, and notes those of the entries.
  void Renumber(int64_t most);
  // Asks for `remote_`, and fills `places` with the place of each among all, by owner.
  FrontierExchange::RowsByPart Exchange(const FrontierKey& key, std::vector<int32_t>& places,
                                        Fragment& fragment, const std::stop_token& stop) const;

  const GraphPart& graph_;
  FrontierExchange& exchange_;
  std::vector<TimedVertex> entries_;
  std::vector<TimedVertex> remote_;  // In the order of their arrival.
  bool ignores_cutoffs_ = false;
  SourceNumbers numbers_;
  std::vector<int32_t> by_position_;  // In its place if cut-offs are ignored.
};

}  // namespace cleave
