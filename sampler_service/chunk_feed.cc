#include "sampler_service/chunk_feed.h"

#include <algorithm>
#include <functional>

#include "common/graph/limits.h"
#include "sampler_service/targets.h"

namespace cleave {

ChunkFeed::ChunkFeed(const SamplerContext& context, BatchKind kind)
    : graph_(context.graph),
      options_(context.options),
      kind_(kind),
      builder_(context),
      prefetcher_(builder_.stream(), /*layers=*/1, Prefetcher::kEndless, PrefetchDepth(),
                  std::bind_front(&ChunkFeed::Fill, this)) {}

void ChunkFeed::Fill(int64_t index, std::span<Batch> batches, const std::stop_token& stop) {
  if (index == 0) MeasureHops(batches.front(), stop);
  const int layer = static_cast<int>(index / chunks() % options_.layers());
  Draft draft{batches.data(), RowsOf(index % chunks(), 0, options_.layers() - 1 - layer)};
  draft.batch->more = (index + 1) % chunks() != 0;
  draft.batch->serves_every_layer = EvaluatesEveryVertex(options_, kind_);
  builder_.Build(kind_, index, {&draft, 1}, stop);
}

// A breadth-first search from the targets. It builds batches, so that it crosses parts as they do.
void ChunkFeed::MeasureHops(Batch& scratch, const std::stop_token& stop) {
  const bool all = EvaluatesEveryVertex(options_, kind_);
  hops_.assign(graph_.rows.size(), all ? 0 : kMaxLayers);
  if (all) return;
  for (const int32_t row : EvaluatedRows(graph_, options_, kind_)) hops_[row] = 0;
  int64_t index = 0;  // It counts down, to keep clear of the numbers of the real batches.
  for (int hop = 0; hop + 1 < options_.layers(); ++hop) {
    for (size_t chunk = 0; chunk < chunks(); ++chunk) {
      Draft draft{&scratch, RowsOf(chunk, hop, hop)};
      builder_.Build(kind_, --index, {&draft, 1}, stop);
      for (const int32_t row : scratch.input_rows.ToHost()) {
        hops_[row] = std::min<uint8_t>(hops_[row], hop + 1);
      }
    }
  }
}

std::vector<int32_t> ChunkFeed::RowsOf(size_t chunk, int least, int most) const {
  std::vector<int32_t> rows;
  const int32_t end = graph_.chunk_bounds[chunk + 1];
  for (int32_t vertex = graph_.chunk_bounds[chunk]; vertex < end; ++vertex) {
    const int32_t row = graph_.RowOf(vertex);
    if (row >= 0 && hops_[row] >= least && hops_[row] <= most) rows.push_back(row);
  }
  return rows;
}

}  // namespace cleave
