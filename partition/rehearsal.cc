#include "partition/rehearsal.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "common/graph/limits.h"
#include "partition/quality.h"

namespace cleave {
namespace {

class Batches {
 public:
  Batches(const Rehearsal& rehearsal, int64_t seed)
      : rehearsal_(rehearsal),
        seed_(seed),
        lists_(rehearsal.in_edges),
        in_batch_(rehearsal.in_edges.size()) {}

  int64_t steps_per_epoch() const {
    return (std::ssize(rehearsal_.targets) - 1) / rehearsal_.settings.batch_size + 1;
  }

  // Calls `visit(hop, destination, sources)` for the first `hops`, and returns the destinations of
  // the next. Steps must come in order.
  template <typename Visit>
  std::vector<int32_t> Draw(int64_t step, size_t hops, const Visit& visit) {
    const std::vector<int>& fanouts = rehearsal_.settings.fanouts;
    std::vector<int32_t> frontier = TargetsOf(step);
    for (const int32_t vertex : frontier) in_batch_[vertex] = true;
    for (size_t hop = 0; hop < hops; ++hop) {
      rehearsal_.effort.CheckStop();
      const KeyedRandom random = NeighborRandom(seed_, step, fanouts.size() - 1 - hop);
      for (size_t next = 0, end = frontier.size(); next < end; ++next) {
        rehearsal_.in_edges.PrefetchAhead(frontier, next);
        const std::span<const int32_t> sources = Pick(frontier[next], fanouts[hop], random);
        visit(hop, frontier[next], sources);
        for (const int32_t source : sources) {
          if (!in_batch_[source]) frontier.push_back(source);
          in_batch_[source] = true;
        }
      }
    }
    for (const int32_t vertex : frontier) in_batch_[vertex] = false;
    return frontier;
  }

 private:
  std::vector<int32_t> TargetsOf(int64_t step) {
    const int64_t first = step % steps_per_epoch() * rehearsal_.settings.batch_size;
    if (first == 0) {
      const KeyedRandom random = BatchOrderRandom(seed_, step / steps_per_epoch());
      shuffled_.assign(rehearsal_.targets.begin(), rehearsal_.targets.end());
      std::ranges::sort(shuffled_, {}, [&](int32_t vertex) { return random.With(vertex).key(); });
    }
    const auto begin = shuffled_.begin() + first;
    return {begin, begin + std::min(rehearsal_.settings.batch_size, shuffled_.end() - begin)};
  }

  std::span<const int32_t> Pick(int32_t vertex, int fanout, KeyedRandom random) {
    const Adjacency::List list = lists_[vertex];
    const auto degree = static_cast<int32_t>(list.size());
    weights_.resize(list.weights.size());
    std::ranges::transform(list.weights, weights_.begin(), std::bit_cast<float, int32_t>);
    const int count = std::min<int64_t>(fanout, degree - std::ranges::count(weights_, 0.F));
    if (fanout == kAllNeighbors || count == degree) return list.neighbors;
    if (count == 0) return {};
    picks_.resize(count);
    std::visit(
        [&](auto sampler) {
          sampler.Pick({vertex, degree, list.neighbors.data(), weights_.data()}, random, count,
                       picks_.data());
        },
        rehearsal_.settings.sampler);
    sources_.clear();
    for (const uint64_t pick : picks_) sources_.push_back(list.neighbors[pick]);
    return sources_;
  }

  const Rehearsal& rehearsal_;
  const int64_t seed_;
  Adjacency::Reader lists_;
  std::vector<bool> in_batch_;
  std::vector<int32_t> shuffled_;
  std::vector<float> weights_;
  std::vector<uint64_t> picks_;
  std::vector<int32_t> sources_;
};

}  // namespace

Presample RunPresample(const Rehearsal& rehearsal) {
  constexpr int kEpochs = 10;
  // Whole weights then tell rare edges from common ones, and their sums stay small.
  constexpr double kMeanWorth = 4;
  constexpr int64_t kMost = 1 << 24;
  const Adjacency& graph = rehearsal.in_edges;
  const std::vector<int>& fanouts = rehearsal.settings.fanouts;
  Presample presample{std::vector<int32_t>(graph.size()), std::vector<int32_t>(graph.size())};
  int64_t total = 0;
  const auto count = [&](int32_t vertex, int64_t drawn) {
    presample.work[vertex] = std::min(presample.work[vertex] + drawn + 1, kMost);
    presample.worth[vertex] = std::min(presample.worth[vertex] + drawn, kMost);
    total += drawn;
  };
  // Not a seed that a job is likely to have, or the layout would fit those very batches.
  Batches batches(rehearsal, static_cast<int64_t>(LayoutRandom().key()));
  for (int64_t step = 0; step < kEpochs * batches.steps_per_epoch(); ++step) {
    // The last hop has most of the edges, and which of them it draws changes nothing here.
    for (const int32_t vertex : batches.Draw(
             step, fanouts.size() - 1,
             [&](size_t, int32_t vertex, auto sources) { count(vertex, std::ssize(sources)); })) {
      const int32_t degree = graph.Degree(vertex);
      count(vertex, fanouts.back() == kAllNeighbors ? degree : std::min(degree, fanouts.back()));
    }
    if (total > 2 * graph.entries()) break;
  }
  const double scale = kMeanWorth * graph.entries() / std::max<int64_t>(total, 1);
  for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
    const double worth = presample.worth[vertex] * scale / std::max(1, graph.Degree(vertex));
    presample.worth[vertex] = std::min<int64_t>(std::llround(worth), kMost);
  }
  return presample;
}

Traffic MeasureTraffic(const Rehearsal& rehearsal, const Owners& owners, int parts, int64_t seed,
                       int64_t steps) {
  const size_t hops = rehearsal.settings.fanouts.size();
  Traffic traffic{.load_imbalance = 0, .rows = std::vector<double>(hops)};
  Batches batches(rehearsal, seed);
  int64_t drawn = 0;
  for (int64_t step = 0; step < steps; ++step) {
    std::vector<int64_t> loads(parts);
    // By hop, each remote source and the part that needs it.
    std::vector<std::vector<int64_t>> fetched(hops);
    batches.Draw(step, hops, [&](size_t hop, int32_t vertex, std::span<const int32_t> sources) {
      const int own = owners[vertex];
      loads[own] += std::ssize(sources);
      for (const int32_t source : sources) {
        if (owners[source] != own) fetched[hop].push_back(int64_t{source} * parts + own);
      }
    });
    for (size_t hop = 0; std::vector<int64_t>& rows : fetched) {
      traffic.crossing += rows.size();
      std::ranges::sort(rows);
      traffic.rows[hop++] += std::unique(rows.begin(), rows.end()) - rows.begin();
    }
    drawn += std::reduce(loads.begin(), loads.end());
    traffic.load_imbalance += BalanceOf(loads);
  }
  traffic.crossing /= std::max<int64_t>(drawn, 1);
  traffic.load_imbalance /= steps;
  for (double& rows : traffic.rows) rows /= steps;
  return traffic;
}

}  // namespace cleave
