#pragma once

// Point-in-time sampling. Every target has a cut-off time, which its neighbours inherit at each
// hop, so that it sees the graph as it was then:
//
//   time_order.h      sorts each vertex's in-edges by the time from which they can be seen
//   timed_sampling.h  picks among those before a cut-off
//   timed_frontier.h  numbers the sources, and asks other parts for theirs
//
// All of that runs on the host, whose memory holds the part. The batch may lie on any device.

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "sampler_service/batch_builder.h"
#include "sampler_service/timed/timed_frontier.h"
#include "sampler_service/timed/timed_sampling.h"

namespace cleave {

// BatchBuilder's counterpart in a temporal job. One thread at a time uses it.
class TimedBuilder {
 public:
  // `context` must outlive it.
  explicit TimedBuilder(const SamplerContext& context)
      : graph_(context.graph),
        options_(context.options),
        threads_(context.processor.threads),
        on_host_(context.processor.capabilities().is_host),
        frontier_(context) {}

  // Whoever builds a batch first puts its targets here.
  TimedFrontier& frontier() { return frontier_; }

  // Fills every fragment of the batch, whose number among those of its kind is `index`. Every part
  // of the replica must make the same call.
  void Build(BatchKind kind, int64_t index, const HiddenEdges& hidden, Batch& batch,
             const std::stop_token& stop);

 private:
  void SampleEdges(bool training, int64_t index, int layer, const HiddenEdges& hidden);
  // Turns `blocks_` into the fragment's edges.
  void ListEdges(const FrontierKey& key, Fragment& fragment, const std::stop_token& stop);
  void GroupByRelation(Fragment& fragment);
  void ListInputs(bool training, Batch& batch);
  // The row of each of the frontier's first entries.
  std::vector<int32_t> FrontierRows(int64_t count) const;

  const GraphPart& graph_;
  const SamplerOptions& options_;
  const int threads_;
  const bool on_host_;
  TimedFrontier frontier_;
  std::vector<TimedEdges> blocks_;  // Of the layer at hand, each for a range of its destinations.
  Fragment staged_{MakeStream(Processor())};  // On its way to another device.
};

}  // namespace cleave
