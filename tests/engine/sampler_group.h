#pragma once

#include <deque>
#include <memory>
#include <stop_token>
#include <vector>

#include "sampler_service/sampler.h"
#include "tests/engine/simulated/simulated_gpu.h"
#include "tests/engine/test_graph.h"

namespace cleave {

// What the built-in layers need, written out so that the sampler's tests need no model.
inline constexpr SamplerNeeds kSageNeeds = {};
inline constexpr SamplerNeeds kGcnNeeds = {
    .degree_normalized = true, .replaces_self_loops = true, .rescales_sample = true};
inline constexpr SamplerNeeds kGatNeeds = {.replaces_self_loops = true,
                                           .input_edges_by_source = true};
inline constexpr SamplerNeeds kGinNeeds = {.rescales_sample = true};
inline constexpr SamplerNeeds kRgcnNeeds = {.relational = true};

// As BuildersFor, for the simulated GPU too.
inline BuilderFactory TestedBuilders(const Processor& processor) {
  return processor.kind == &SimulatedKind() ? MakeSimulatedBuilder : BuildersFor(processor);
}

// The samplers of one replica, which pass their frontiers by function call.
class SamplerGroup {
 public:
  using ReadPart = std::function<void(int part, const TakeTopology&)>;

  // There is a part for each of `processors`. The part, the needs and what the sampler reads are
  // added to `loading`.
  SamplerGroup(const TestGraph& graph, const VertexTable& vertices,
               const std::vector<Processor>& processors, const SamplerOptions& options,
               PartOptions loading = {})
      : SamplerGroup(
            [&](int part, const TakeTopology& take) { graph.ReadTopology(vertices, part, take); },
            vertices, processors, options, WithLoops(graph, loading)) {}

  SamplerGroup(const ReadPart& read, const VertexTable& vertices,
               const std::vector<Processor>& processors, const SamplerOptions& options,
               PartOptions loading)
      : processors_(processors) {
    const int parts = static_cast<int>(processors.size());
    loading.parts = parts;
    loading.needs = options.needs;
    loading.columns = loading.columns.With<edge_column::Weight>(ReadsWeights(options.sampler));
    for (int part = 0; part < parts; ++part) {
      loading.part = part;
      const Processor& processor = processors[part];
      graphs_.emplace_back(options.time.temporal ? Processor() : processor, vertices, loading,
                           [&](const TakeTopology& take) { read(part, take); });
      exchanges_.emplace_back(parts, [=, this](const FrontierKey& key, const auto& wanted, auto&) {
        for (int peer = 0; peer < parts; ++peer) {
          if (peer != part) exchanges_[peer].Receive(key, part, wanted[peer], /*more=*/false);
        }
      });
      samplers_.emplace_back(graphs_.back(), exchanges_.back(), options, processor,
                             TestedBuilders(processor), stop_.get_token());
    }
  }

  int parts() const { return static_cast<int>(samplers_.size()); }
  Sampler& operator[](int part) { return samplers_[part]; }
  GraphPart& graph(int part) { return graphs_[part]; }
  const Processor& processor(int part) const { return processors_[part]; }
  void Stop() { stop_.request_stop(); }

 private:
  static PartOptions WithLoops(const TestGraph& graph, PartOptions loading) {
    for (int64_t vertex = 0; vertex < graph.size(); ++vertex) {
      loading.self_loops += std::ranges::count(graph.in_edges[vertex], vertex);
    }
    return loading;
  }

  std::vector<Processor> processors_;
  std::stop_source stop_;
  std::deque<GraphPart> graphs_;
  std::deque<FrontierExchange> exchanges_;
  std::deque<Sampler> samplers_;
};

}  // namespace cleave
