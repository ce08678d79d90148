#include "sampler_service/subgraphs.h"

#include <array>
#include <stdexcept>
#include <string>

#include "sampler_service/selective_sampling.h"

namespace cleave {
namespace {

// An edge takes three dependent reads, which on a large graph all miss the cache: its destination's
// row, its source, and the source's number. So each is prefetched for this many before it is made.
constexpr size_t kRowsAhead = 16;
constexpr size_t kPicksAtOnce = 256;

}  // namespace

SubgraphBuilder::SubgraphBuilder(const GraphPart& graph, const GraphTypes& types)
    : graph_(graph), types_(types), numbers_(graph.position_count(), -1) {
  subgraph_.vertices.resize(types.vertex_types());
  subgraph_.edges.resize(types.relations.size());
}

const Subgraph& SubgraphBuilder::Build(const SubgraphOptions& options,
                                       std::span<const int32_t> seeds, int64_t step) {
  Clear();
  for (const int32_t seed : seeds) {
    if (seed < 0 || seed >= std::ssize(numbers_) || numbers_[seed] >= 0) {
      throw std::invalid_argument("the seed " + std::to_string(seed) + " is unknown or repeated");
    }
    Number(types_.TypeOf(seed), seed);
  }
  CountVertices();
  for (int hop = 0; hop < std::ssize(options.fanouts); ++hop) {
    std::visit([&](auto sampler) { SampleHop<decltype(sampler)>(options, hop, step); },
               options.sampler);
    CountVertices();
  }
  return subgraph_;
}

void SubgraphBuilder::Clear() {
  for (int type = 0; std::vector<int32_t>& vertices : subgraph_.vertices) {
    for (const int32_t vertex : vertices) numbers_[types_.starts[type] + vertex] = -1;
    vertices.clear();
    ++type;
  }
  for (Subgraph::Edges& edges : subgraph_.edges) {
    edges.sources.clear();
    edges.destinations.clear();
    edges.weights.clear();
    edges.places.clear();
  }
  picks_.clear();
  subgraph_.vertex_counts.clear();
  subgraph_.edge_counts.clear();
  counted_.assign(types_.vertex_types(), 0);
}

int32_t SubgraphBuilder::Number(int type, int32_t vertex) {
  int32_t& number = numbers_[vertex];
  if (number >= 0) return number;
  subgraph_.vertices[type].push_back(vertex - types_.starts[type]);
  return number = static_cast<int32_t>(subgraph_.vertices[type].size() - 1);
}

template <typename Sampler>
void SubgraphBuilder::SampleHop(const SubgraphOptions& options, int hop, int64_t step) {
  const SelectiveSampling sampling(graph_, SamplerNeeds(), Sampler::kReadsWeights,
                                   options.fanouts[hop].data(), {});
  const KeyedRandom random =
      NeighborRandom(options.seed, step, std::ssize(options.fanouts) - 1 - hop);
  subgraph_.edge_counts.resize(subgraph_.edge_counts.size() + subgraph_.edges.size());
  std::array<uint64_t, kMaxFanout> scratch = {};
  for (int type = 0; type < types_.vertex_types(); ++type) {
    const std::vector<int32_t>& vertices = subgraph_.vertices[type];
    const int32_t start = types_.starts[type];
    for (size_t number = options.blocks ? 0 : older_[type]; number < counted_[type]; ++number) {
      if (number + kRowsAhead < counted_[type]) {
        __builtin_prefetch(graph_.rows.data() + start + vertices[number + kRowsAhead]);
      }
      const auto add = [&](const SelectiveSampling::Run& run, int64_t edge, int64_t /*place*/) {
        const int32_t* source = run.neighbors.sources + edge;
        __builtin_prefetch(source);
        picks_.push_back({source, run.type, static_cast<int32_t>(number)});
        Subgraph::Edges& edges = subgraph_.edges[run.type];
        if (options.with_weights) edges.weights.push_back(run.neighbors.weights[edge]);
        if (options.with_places) edges.places.push_back(static_cast<int32_t>(run.begin + edge));
      };
      const InEdges in_edges = sampling.in_edges().At(start + vertices[number]);
      sampling.ForEachPick<Sampler>(in_edges, random, scratch.data(), add);
      if (picks_.size() >= kPicksAtOnce) AddPicks();
    }
  }
  AddPicks();
}

void SubgraphBuilder::AddPicks() {
  for (const Pick& pick : picks_) __builtin_prefetch(&numbers_[*pick.source]);
  const std::span counts = std::span(subgraph_.edge_counts).last(subgraph_.edges.size());
  for (const Pick& pick : picks_) {
    Subgraph::Edges& edges = subgraph_.edges[pick.edge_type];
    edges.sources.push_back(Number(types_.relations[pick.edge_type].from, *pick.source));
    edges.destinations.push_back(pick.destination);
    ++counts[pick.edge_type];
  }
  picks_.clear();
}

void SubgraphBuilder::CountVertices() {
  older_ = counted_;
  for (int type = 0; type < types_.vertex_types(); ++type) {
    counted_[type] = subgraph_.vertices[type].size();
    subgraph_.vertex_counts.push_back(static_cast<int64_t>(counted_[type] - older_[type]));
  }
}

}  // namespace cleave
