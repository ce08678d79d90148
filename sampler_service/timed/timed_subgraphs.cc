#include "sampler_service/timed/timed_subgraphs.h"

#include <numeric>
#include <stdexcept>
#include <string>

#include "sampler_service/selective_sampling.h"

namespace cleave {
namespace {

// Disjoint subgraphs are not bounded by the graph's size, and must not exhaust a shared sampler.
constexpr size_t kMostEdgesInHop = size_t{1} << 26;

SamplerOptions ForTimedSubgraphs(const GraphTypes& types, const SubgraphOptions& options) {
  SamplerOptions own;
  own.needs.relational = true;
  own.needs.edge_ids = true;
  own.sampler = options.sampler;
  own.types = types;
  own.time = {.temporal = true, .latest = options.latest, .window = options.window};
  return own;
}

}  // namespace

TimedSubgraphBuilder::TimedSubgraphBuilder(const GraphPart& graph, std::span<const float> weights,
                                           const GraphTypes& types, const SubgraphOptions& options)
    : graph_(graph),
      weights_(weights),
      types_(types),
      options_(options),
      sampler_options_(ForTimedSubgraphs(types, options)) {}

void TimedSubgraphBuilder::ForEachDestination(const auto& visit) const {
  for (int type = 0; type < types_.vertex_types(); ++type) {
    for (size_t number = options_.blocks ? 0 : older_[type]; number < counted_[type]; ++number) {
      visit(static_cast<int32_t>(number), types_.starts[type] + subgraph_.vertices[type][number],
            subgraph_.seeds[type][number]);
    }
  }
}

const Subgraph& TimedSubgraphBuilder::Build(std::span<const TimedVertex> seeds, int64_t step) {
  seeds_ = seeds;
  subgraph_ = {};
  subgraph_.vertices.resize(types_.vertex_types());
  subgraph_.seeds.resize(types_.vertex_types());
  subgraph_.edges.resize(types_.relations.size());
  counted_.assign(types_.vertex_types(), 0);
  for (int32_t number = 0; const TimedVertex& seed : seeds) {
    if (seed.vertex < 0 || seed.vertex >= graph_.position_count()) {
      throw std::invalid_argument("the seed " + std::to_string(seed.vertex) + " is unknown");
    }
    Add(types_.TypeOf(seed.vertex), seed.vertex, number++);
  }
  CountVertices();
  for (int hop = 0; hop < std::ssize(options_.fanouts); ++hop) {
    SampleHop(hop, step);
    NumberVertices();
    ListEdges();
    CountVertices();
  }
  return subgraph_;
}

void TimedSubgraphBuilder::Add(int type, int32_t vertex, int32_t seed) {
  subgraph_.vertices[type].push_back(vertex - types_.starts[type]);
  subgraph_.seeds[type].push_back(seed);
}

TimedVertex TimedSubgraphBuilder::KeyOf(int32_t vertex, int32_t seed) const {
  return {options_.blocks ? seeds_[seed].cutoff : seed, vertex};
}

void TimedSubgraphBuilder::SampleHop(int hop, int64_t step) {
  const HiddenEdges none;
  TimedSampling sampling(
      graph_, sampler_options_, options_.fanouts[hop], none,
      NeighborRandom(options_.seed, step, std::ssize(options_.fanouts) - 1 - hop));
  sampled_.Clear();
  ForEachDestination([&](int32_t /*number*/, int32_t vertex, int32_t seed) {
    sampling.Sample(vertex, seeds_[seed].cutoff, sampled_);
    if (sampled_.sources.size() <= kMostEdgesInHop) return;
    throw std::invalid_argument("a hop has over " + std::to_string(kMostEdgesInHop) +
                                " edges; lower the batch size or the fanouts");
  });
}

void TimedSubgraphBuilder::NumberVertices() {
  numbers_.Reset(std::reduce(counted_.begin(), counted_.end(), sampled_.sources.size()));
  for (int type = 0; type < types_.vertex_types(); ++type) {
    for (int32_t number = 0; const int32_t vertex : subgraph_.vertices[type]) {
      numbers_.FindOrAdd(KeyOf(types_.starts[type] + vertex, subgraph_.seeds[type][number]),
                         number);
      ++number;
    }
  }
}

void TimedSubgraphBuilder::ListEdges() {
  const size_t first_count = subgraph_.edge_counts.size();
  subgraph_.edge_counts.resize(first_count + subgraph_.edges.size());
  auto count = sampled_.counts.begin();
  size_t edge = 0;
  ForEachDestination([&](int32_t destination, int32_t vertex, int32_t seed) {
    for (const size_t end = edge + *count++; edge < end; ++edge) {
      const int32_t type = sampled_.types[edge];
      const int32_t from = types_.relations[type].from;
      const auto next = static_cast<int32_t>(subgraph_.vertices[from].size());
      const int32_t source = numbers_.FindOrAdd(KeyOf(sampled_.sources[edge], seed), next);
      if (source == next) Add(from, sampled_.sources[edge], seed);
      const auto place = static_cast<int32_t>(sampled_.ids[edge] - EdgeId(vertex, 0));
      Subgraph::Edges& edges = subgraph_.edges[type];
      edges.sources.push_back(source);
      edges.destinations.push_back(destination);
      if (options_.with_places) edges.places.push_back(place);
      if (options_.with_weights) {
        edges.weights.push_back(weights_[graph_.rows.data()[vertex].first_edge + place]);
      }
      ++subgraph_.edge_counts[first_count + type];
    }
  });
}

void TimedSubgraphBuilder::CountVertices() {
  older_ = counted_;
  for (int type = 0; type < types_.vertex_types(); ++type) {
    counted_[type] = subgraph_.vertices[type].size();
    subgraph_.vertex_counts.push_back(static_cast<int64_t>(counted_[type] - older_[type]));
  }
}

}  // namespace cleave
