#include "sampler_service/timed/timed_sampling.h"

#include <algorithm>
#include <numeric>

#include "common/graph/edge_ages.h"
#include "common/graph/limits.h"

namespace cleave {
namespace {

using Pair = std::pair<int32_t, int32_t>;

// From 1 for an edge just before the cut-off. Unsigned, since two times may be 2^63 or more apart.
uint64_t AgeAt(int64_t cutoff, int64_t time) {
  return static_cast<uint64_t>(cutoff) - static_cast<uint64_t>(time);
}

}  // namespace

void TimedEdges::Clear() {
  counts.clear();
  sources.clear();
  types.clear();
  weights.clear();
  ids.clear();
  ages.clear();
}

void TimedSampling::Sample(int32_t row, int64_t cutoff, TimedEdges& out) {
  const SamplerNeeds& needs = options_.needs;
  edges_ = reader_.Read(row, pages_);
  hidden_pairs_ = std::ranges::equal_range(hidden_.pairs, edges_.vertex, {}, &Pair::first);
  const int32_t* types = edges_.Get<edge_column::Type>();
  const int64_t* times = edges_.Get<edge_column::Time>();
  const size_t first = out.sources.size();
  if (needs.replaces_self_loops) WriteSelfLoop(out);
  for (int32_t begin = 0, end = 0; begin < edges_.degree; begin = end) {
    const int32_t type = types != nullptr ? types[begin] : 0;
    end = types == nullptr
              ? edges_.degree
              : static_cast<int32_t>(LowerBound(types, begin, edges_.degree, type + 1));
    Run run{type, begin, static_cast<int32_t>(LowerBound(times, begin, end, cutoff))};
    if (const int64_t window = options_.time.window; window > 0 && HasTimes(type)) {
      const auto too_old = [&](int64_t time) {
        return std::cmp_greater(AgeAt(cutoff, time), window);
      };
      run.begin = static_cast<int32_t>(
          std::partition_point(times + begin, times + run.end, too_old) - times);
    }
    if (run.end > run.begin) Write(run, Pick(run), cutoff, out);
  }
  const size_t count = out.sources.size() - first;
  out.counts.push_back(static_cast<int32_t>(count));
  if (!needs.edge_weights || needs.rescales_sample || needs.relational) return;
  for (float& weight : std::span(out.weights).subspan(first)) weight /= static_cast<float>(count);
}

bool TimedSampling::HasTimes(int32_t type) const {
  const GraphTypes::Relation& relation = options_.types.relations[type];
  return relation.timed || relation.timed_sources;
}

int32_t TimedSampling::Pick(const Run& run) {
  const int32_t size = run.end - run.begin;
  const bool takes_all = fanouts_.empty() || fanouts_[run.type] == kAllNeighbors;
  const int32_t fanout = takes_all ? size : std::min(size, fanouts_[run.type]);
  const bool hides_pairs = !hidden_pairs_.empty() &&
                           (hidden_.pairs_have_times || !options_.types.relations[run.type].timed);
  const bool hides_held_out = hidden_.held_out && edges_.Get<edge_column::StoredSplit>() != nullptr;
  if (hides_held_out && !hides_pairs && options_.time.latest)
    return PickLatestInTraining(run, fanout);
  if (hides_pairs || hides_held_out || (!takes_all && ReadsWeights(options_.sampler))) {
    return PickAmongAllowed(run, takes_all ? kAllNeighbors : fanout);
  }
  picks_.resize(fanout);
  if (options_.time.latest || fanout == size || fanout == 0) {
    std::iota(picks_.begin(), picks_.end(), run.end - fanout);
    return size;
  }
  PickAtRandom(run, {edges_.vertex, size, edges_.sources + run.begin, nullptr}, fanout);
  for (uint64_t& pick : picks_) pick += run.begin;
  return size;
}

// It looks at no more of a hub's edges than it takes, unless the model needs their count.
int32_t TimedSampling::PickLatestInTraining(const Run& run, int32_t fanout) {
  const Split* splits = edges_.Get<edge_column::StoredSplit>();
  picks_.clear();
  for (int32_t edge = run.end - 1; edge >= run.begin && std::ssize(picks_) < fanout; --edge) {
    if (!IsHeldOut(splits[edge])) picks_.push_back(edge);
  }
  std::ranges::reverse(picks_);
  if (!options_.needs.edge_ages && !options_.needs.rescales_sample) return 0;
  int32_t allowed = 0;
  for (int32_t edge = run.begin; edge < run.end; ++edge) allowed += IsHeldOut(splits[edge]) ? 0 : 1;
  return allowed;
}

int32_t TimedSampling::PickAmongAllowed(const Run& run, int32_t fanout) {
  const Split* splits = hidden_.held_out ? edges_.Get<edge_column::StoredSplit>() : nullptr;
  const float* weights = edges_.Get<edge_column::Weight>();
  const bool hides_pairs = hidden_.pairs_have_times || !options_.types.relations[run.type].timed;
  const bool skips_weightless = fanout != kAllNeighbors && ReadsWeights(options_.sampler);
  allowed_.clear();
  int32_t weightless = 0;
  for (int32_t edge = run.begin; edge < run.end; ++edge) {
    if (splits != nullptr && IsHeldOut(splits[edge])) continue;
    if (hides_pairs &&
        std::ranges::binary_search(hidden_pairs_, edges_.sources[edge], {}, &Pair::second)) {
      continue;
    }
    if (skips_weightless && weights[edge] <= 0) {
      ++weightless;
    } else {
      allowed_.push_back(edge);
    }
  }
  const auto size = static_cast<int32_t>(allowed_.size());
  const int32_t count = fanout == kAllNeighbors ? size : std::min(size, fanout);
  if (options_.time.latest || count == size || count == 0) {
    picks_.assign(allowed_.end() - count, allowed_.end());
    return size + weightless;
  }
  allowed_sources_.clear();
  allowed_weights_.clear();
  for (const int32_t edge : allowed_) {
    allowed_sources_.push_back(edges_.sources[edge]);
    if (weights != nullptr) allowed_weights_.push_back(weights[edge]);
  }
  picks_.resize(count);
  PickAtRandom(run, {edges_.vertex, size, allowed_sources_.data(), allowed_weights_.data()}, count);
  for (uint64_t& pick : picks_) pick = allowed_[pick];
  return size + weightless;
}

void TimedSampling::PickAtRandom(const Run& run, Neighborhood neighbors, int32_t count) {
  // No vertex has a negative id, so no other generator is extended by this number.
  const KeyedRandom random = random_.With(-1 - run.type);
  std::visit([&](auto sampler) { sampler.Pick(neighbors, random, count, picks_.data()); },
             options_.sampler);
}

void TimedSampling::Write(const Run& run, int32_t allowed, int64_t cutoff, TimedEdges& out) const {
  const SamplerNeeds& needs = options_.needs;
  if (picks_.empty()) return;
  for (const uint64_t pick : picks_) out.sources.push_back(edges_.sources[pick]);
  if (needs.relational) out.types.resize(out.sources.size(), run.type);
  if (needs.edge_weights || needs.rescales_sample) {
    // A sum is scaled up to stand for the edges that were left out. A relation has its own mean.
    const auto sampled = static_cast<float>(picks_.size());
    const float scale = needs.rescales_sample ? static_cast<float>(allowed) / sampled
                        : needs.relational    ? 1 / sampled
                                              : 1;
    for (const uint64_t pick : picks_) {
      out.weights.push_back(needs.edge_weights ? scale * edges_.Get<edge_column::Weight>()[pick]
                                               : scale);
    }
  }
  for (size_t i = 0; needs.edge_ids && i < picks_.size(); ++i) {
    out.ids.push_back(EdgeId(edges_.vertex, edges_.Get<edge_column::Place>()[picks_[i]]));
  }
  for (size_t i = 0; needs.edge_ages && i < picks_.size(); ++i) {
    const int64_t time = edges_.Get<edge_column::Time>()[picks_[i]];
    out.ages.push_back(edge_ages::CodeOf(
        time == kTimeless ? edge_ages::kTimelessStep : edge_ages::StepOf(AgeAt(cutoff, time)),
        allowed));
  }
}

void TimedSampling::WriteSelfLoop(TimedEdges& out) const {
  const SamplerNeeds& needs = options_.needs;
  out.sources.push_back(edges_.vertex);
  if (needs.edge_weights || needs.rescales_sample) out.weights.push_back(1);
  if (needs.edge_ids) out.ids.push_back(kNoEdgeId);
  if (needs.edge_ages) out.ages.push_back(edge_ages::kNone);
}

}  // namespace cleave
