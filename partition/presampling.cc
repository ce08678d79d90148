#include "partition/presampling.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "common/graph/limits.h"
#include "partition/quality.h"

namespace cleave {
namespace {

class BatchSampler {
 public:
  BatchSampler(const PresamplingInput& input, int64_t seed)
      : input_(input), seed_(seed), lists_(input.in_edges), in_batch_(input.in_edges.size()) {}

  int64_t steps_per_epoch() const {
    return (std::ssize(input_.targets) - 1) / input_.settings.batch_size + 1;
  }

  // Calls `visit(hop, destination, sources)` for the first `hops`, and returns the destinations of
  // the next. Steps must come in order.
  template <typename Visit>
  std::vector<int32_t> SampleBatch(int64_t step, size_t hops, const Visit& visit) {
    const std::vector<int>& fanouts = input_.settings.fanouts;
    std::vector<int32_t> frontier = TargetsOf(step);
    for (const int32_t vertex : frontier) in_batch_[vertex] = true;
    for (size_t hop = 0; hop < hops; ++hop) {
      input_.effort.CheckStop();
      const KeyedRandom random = NeighborRandom(seed_, step, fanouts.size() - 1 - hop);
      for (size_t next = 0, end = frontier.size(); next < end; ++next) {
        input_.in_edges.PrefetchAhead(frontier, next);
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
    const int64_t first = step % steps_per_epoch() * input_.settings.batch_size;
    if (first == 0) {
      const KeyedRandom random = BatchOrderRandom(seed_, step / steps_per_epoch());
      shuffled_.assign(input_.targets.begin(), input_.targets.end());
      std::ranges::sort(shuffled_, {}, [&](int32_t vertex) { return random.With(vertex).key(); });
    }
    const auto begin = shuffled_.begin() + first;
    return {begin, begin + std::min(input_.settings.batch_size, shuffled_.end() - begin)};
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
        input_.settings.sampler);
    sources_.clear();
    for (const uint64_t pick : picks_) sources_.push_back(list.neighbors[pick]);
    return sources_;
  }

  const PresamplingInput& input_;
  const int64_t seed_;
  Adjacency::Reader lists_;
  std::vector<bool> in_batch_;
  std::vector<int32_t> shuffled_;
  std::vector<float> weights_;
  std::vector<uint64_t> picks_;
  std::vector<int32_t> sources_;
};

}  // namespace

PresampledWeights Presample(const PresamplingInput& input) {
  constexpr int kEpochs = 10;
  // With this mean, integer weights still tell rare edges from common ones, and sums stay small.
  constexpr double kMeanEdgeWeight = 4;
  constexpr int64_t kMaxWeight = 1 << 24;
  const Adjacency& graph = input.in_edges;
  const std::vector<int>& fanouts = input.settings.fanouts;
  PresampledWeights weights{std::vector<int32_t>(graph.size()), std::vector<int32_t>(graph.size())};
  int64_t total = 0;
  const auto count = [&](int32_t vertex, int64_t sampled) {
    weights.vertex_weights[vertex] =
        std::min(weights.vertex_weights[vertex] + sampled + 1, kMaxWeight);
    weights.edge_weights[vertex] = std::min(weights.edge_weights[vertex] + sampled, kMaxWeight);
    total += sampled;
  };
  // Not a seed that a job is likely to have, or the layout would fit those very batches.
  BatchSampler batches(input, static_cast<int64_t>(LayoutRandom().key()));
  for (int64_t step = 0; step < kEpochs * batches.steps_per_epoch(); ++step) {
    // The last hop has most of the edges, and which of them it samples changes nothing here.
    for (const int32_t vertex : batches.SampleBatch(
             step, fanouts.size() - 1,
             [&](size_t, int32_t vertex, auto sources) { count(vertex, std::ssize(sources)); })) {
      const int32_t degree = graph.Degree(vertex);
      count(vertex, fanouts.back() == kAllNeighbors ? degree : std::min(degree, fanouts.back()));
    }
    if (total > 2 * graph.entries()) break;
  }
  const double scale = kMeanEdgeWeight * graph.entries() / std::max<int64_t>(total, 1);
  for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
    const double edge_weights =
        weights.edge_weights[vertex] * scale / std::max(1, graph.Degree(vertex));
    weights.edge_weights[vertex] = std::min<int64_t>(std::llround(edge_weights), kMaxWeight);
  }
  return weights;
}

Traffic MeasureTraffic(const PresamplingInput& input, const Owners& owners, int parts, int64_t seed,
                       int64_t steps) {
  const size_t hops = input.settings.fanouts.size();
  Traffic traffic{.load_imbalance = 0, .rows = std::vector<double>(hops)};
  BatchSampler batches(input, seed);
  int64_t sampled = 0;
  for (int64_t step = 0; step < steps; ++step) {
    std::vector<int64_t> loads(parts);
    // By hop, each remote source and the part that needs it.
    std::vector<std::vector<int64_t>> fetched(hops);
    batches.SampleBatch(step, hops,
                        [&](size_t hop, int32_t vertex, std::span<const int32_t> sources) {
                          const int own = owners[vertex];
                          loads[own] += std::ssize(sources);
                          for (const int32_t source : sources) {
                            if (owners[source] != own)
                              fetched[hop].push_back(int64_t{source} * parts + own);
                          }
                        });
    for (size_t hop = 0; std::vector<int64_t>& rows : fetched) {
      traffic.crossing += rows.size();
      std::ranges::sort(rows);
      traffic.rows[hop++] += std::unique(rows.begin(), rows.end()) - rows.begin();
    }
    sampled += std::reduce(loads.begin(), loads.end());
    traffic.load_imbalance += BalanceOf(loads);
  }
  traffic.crossing /= std::max<int64_t>(sampled, 1);
  traffic.load_imbalance /= steps;
  for (double& rows : traffic.rows) rows /= steps;
  return traffic;
}

}  // namespace cleave
