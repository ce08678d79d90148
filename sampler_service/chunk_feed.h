#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "common/graph/prefetcher.h"
#include "sampler_service/batch_builder.h"

namespace cleave {

// Builds one part's batches for layer-wise inference, on its own thread and without end: each
// layer's fragment for one chunk of the vertices after another. A layer takes only the vertices
// that the targets depend on, which are those within as many hops as there are layers above it.
class ChunkFeed {
 public:
  // `context` must outlive it, and its graph must have `chunk_bounds`.
  ChunkFeed(const SamplerContext& context, BatchKind kind);

  // As BatchSource::NextChunk.
  const Batch& Next(const std::stop_token& stop) { return prefetcher_.Next(stop); }

 private:
  size_t chunks() const { return graph_.chunk_bounds.size() - 1; }
  void Fill(int64_t index, std::span<Batch> batches, const std::stop_token& stop);
  void MeasureHops(Batch& scratch, const std::stop_token& stop);
  // This part's rows in a chunk that are from `least` to `most` hops away from the targets.
  std::vector<int32_t> RowsOf(size_t chunk, int least, int most) const;

  const GraphPart& graph_;
  const SamplerOptions& options_;
  const BatchKind kind_;
  BatchBuilder builder_;
  std::vector<uint8_t> hops_;  // By row, to the nearest target. kMaxLayers if no layer needs it.
  Prefetcher prefetcher_;      // Last, since its thread uses the rest.
};

}  // namespace cleave
