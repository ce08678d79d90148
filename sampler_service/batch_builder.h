#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "sampler_service/builders.h"
#include "sampler_service/fragment_builder.h"
#include "sampler_service/frontier_exchange.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/sampler_options.h"

namespace cleave {

// What all the threads of one Sampler share.
struct SamplerContext {
  const GraphPart& graph;
  FrontierExchange& exchange;
  SamplerOptions options;
  Processor processor;
  BuilderFactory make_builder;
};

// Turns targets into batches, a layer at a time and in step with the replica's other parts. It owns
// a stream and a FragmentBuilder on it. One thread at a time uses it.
class BatchBuilder {
 public:
  // `context` must outlive it.
  explicit BatchBuilder(const SamplerContext& context);

  const std::shared_ptr<Stream>& stream() const { return stream_; }

  // Later batches use no edge between these sorted pairs of a destination and a source.
  void Exclude(std::span<const std::pair<int32_t, int32_t>> pairs);

  // Fills every fragment of the drafts' batches. `first` is the first draft's number among the
  // job's batches of its kind. Every part of the replica must make the same call.
  void Build(BatchKind kind, int64_t first, std::span<Draft> drafts, const std::stop_token& stop);

  // Asks the other parts for the vertices at the ascending positions `remote`, and returns the rows
  // that they ask of this one, part after part. Sets the fragment's send and receive counts.
  std::vector<int32_t> ExchangeFrontier(const FrontierKey& key, std::span<const int32_t> remote,
                                        Fragment& fragment, const std::stop_token& stop);

 private:
  void BuildLayer(BatchKind kind, int64_t first, int layer, std::span<Draft> drafts,
                  const std::stop_token& stop);
  void SampleEdges(bool training, int layer);

  const GraphPart& graph_;
  FrontierExchange& exchange_;
  const SamplerOptions& options_;
  const std::shared_ptr<Stream> stream_;
  const std::unique_ptr<FragmentBuilder> builder_;
  // The device's copies of the options.
  std::vector<Array<int32_t>> fanouts_by_type_;
  Array<int32_t> vertex_type_starts_;
  Array<int32_t> excluded_destinations_{stream_};
  Array<int32_t> excluded_sources_{stream_};
};

}  // namespace cleave
