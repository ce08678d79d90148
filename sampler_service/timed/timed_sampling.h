#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sampler_service/in_edges.h"
#include "sampler_service/sampler_options.h"

namespace cleave {

// What a batch must not see, although it is earlier than the cut-off.
struct HiddenEdges {
  bool held_out = false;  // Validation and test edges.
  // All edges between these pairs of a destination and a source, which are sorted. Unless
  // `pairs_have_times`, that is only for the types without times, which no cut-off can hide.
  std::span<const std::pair<int32_t, int32_t>> pairs = {};
  bool pairs_have_times = false;
};

// The edges that were sampled for some consecutive destinations. An array that the model does not
// need stays empty.
struct TimedEdges {
  void Clear();

  std::vector<int32_t> counts;   // By destination.
  std::vector<int32_t> sources;  // Stable ids.
  std::vector<int32_t> types;
  std::vector<float> weights;
  std::vector<int64_t> ids;
  std::vector<int32_t> ages;
};

// Samples in-edges from before a cut-off, for one layer. Each edge type has its own fanout. It runs
// on the host, on a part that ReadInTimeOrder has filled. Each thread needs its own.
class TimedSampling {
 public:
  // `fanouts` is by edge type, or empty for every neighbour. The arguments must outlive it.
  TimedSampling(const GraphPart& graph, const SamplerOptions& options,
                std::span<const int32_t> fanouts, const HiddenEdges& hidden, KeyedRandom random)
      : reader_(graph), options_(options), fanouts_(fanouts), hidden_(hidden), random_(random) {}

  // Appends one destination's edges to `out`.
  void Sample(int32_t row, int64_t cutoff, TimedEdges& out);

 private:
  // Of `edges_`, the range of one type that lies before the cut-off and within the window.
  struct Run {
    int32_t type;
    int32_t begin;
    int32_t end;
  };

  // Whether its edges, or their sources, have. A window applies only to such types.
  bool HasTimes(int32_t type) const;
  // These three fill `picks_` with indices of `edges_`. They return how many there were to pick
  // from, if the model needs that.
  int32_t Pick(const Run& run);
  int32_t PickLatestInTraining(const Run& run, int32_t fanout);
  int32_t PickAmongAllowed(const Run& run, int32_t fanout);
  void PickAtRandom(const Run& run, Neighborhood neighbors, int32_t count);
  void Write(const Run& run, int32_t allowed, int64_t cutoff, TimedEdges& out) const;
  void WriteSelfLoop(TimedEdges& out) const;

  const InEdgeReader reader_;
  const SamplerOptions& options_;
  const std::span<const int32_t> fanouts_;
  const HiddenEdges& hidden_;
  const KeyedRandom random_;

  // Of the destination at hand.
  InEdgeReader::Pages pages_;
  InEdges edges_ = {};
  std::span<const std::pair<int32_t, int32_t>> hidden_pairs_;
  std::vector<uint64_t> picks_;
  // The allowed edges of a run that has hidden ones.
  std::vector<int32_t> allowed_;
  std::vector<int32_t> allowed_sources_;
  std::vector<float> allowed_weights_;
};

}  // namespace cleave
