#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "common/graph/batch.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/neighbor_draw.h"

namespace cleave {

// The device's side of sampling. For a batch: Start; for each layer from the targets inward, Draw,
// Number and perhaps Transpose; then Finish. Every builder gives the same fragments, bit for bit.
// Spans and vectors here are on the host. One thread at a time uses a builder.
class FragmentBuilder {
 public:
  virtual ~FragmentBuilder() = default;

  // Makes the targets the frontier.
  virtual void Start(std::span<const int32_t> target_rows) = 0;
  // Draws the frontier's edges. Returns their distinct sources in other parts, by position.
  virtual std::vector<int64_t> Draw(const NeighborDraw& draw, Fragment& fragment) = 0;
  // Numbers the sources, with the rows that peers asked for. The local ones become the frontier.
  virtual void Number(std::span<const int32_t> requested_rows, Fragment& fragment) = 0;
  // Lists the edges by source.
  virtual void Transpose(Fragment& fragment) = 0;
  // Makes the frontier the input rows, and waits until the batch is complete.
  virtual void Finish(Batch& batch) = 0;

 protected:
  static void CheckSourceCount(int64_t count) {
    if (count < std::numeric_limits<int32_t>::max()) return;
    throw std::length_error("a layer of a batch has over 2^31 vertices; use more workers");
  }
};

// `graph` must outlive a builder.
std::unique_ptr<FragmentBuilder> MakeCpuBuilder(const GraphPart& graph, int threads);

// Works on the stream of `memory`. Defined only in a CUDA build.
std::unique_ptr<FragmentBuilder> MakeCudaBuilder(const GraphPart& graph,
                                                 const std::shared_ptr<Memory>& memory);

// The CUDA builder's source on Thrust's host back end. Defined only in tests.
std::unique_ptr<FragmentBuilder> MakeCudaBuilderOnHost(const GraphPart& graph,
                                                       const std::shared_ptr<Memory>& memory);

}  // namespace cleave
