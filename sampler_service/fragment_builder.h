#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/graph/batch.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/neighbor_draw.h"
#include "sampler_service/selective_draw.h"

namespace cleave {

// A batch in the making. Its vectors are on the host.
struct Draft {
  Fragment& fragment() const { return batch->fragments[layer]; }

  Batch* batch;
  std::vector<int32_t> target_rows;
  // The rest are those of the layer at hand.
  int layer = 0;
  KeyedRandom random = {};
  std::vector<int32_t> remote = {};     // The distinct sources in other parts, by position.
  std::vector<int32_t> requested = {};  // The rows that peers ask for.
};

// The device's side of sampling, for a group of up to kMaxGroup batches: Start; for each layer from
// the targets inward, Draw, Number and perhaps Transpose; then Finish. Every builder gives the same
// fragments, bit for bit, in groups of any size. One thread at a time uses a builder.
class FragmentBuilder {
 public:
  virtual ~FragmentBuilder() = default;

  // Makes the targets the frontier. The drafts must stay where they are until Finish.
  virtual void Start(std::span<Draft> drafts) = 0;
  // Draws the frontier's edges, and lists the `remote` sources.
  virtual void Draw(const NeighborDraw& draw, const SamplerType& sampler) = 0;
  virtual void Draw(const SelectiveDraw& draw, const SamplerType& sampler) = 0;
  // Numbers the sources, with the `requested` rows. The local ones become the frontier.
  virtual void Number() = 0;
  // Lists the edges by source.
  virtual void Transpose() = 0;
  // Makes the frontier the input rows, and waits until the batches are complete.
  virtual void Finish() = 0;
};

// `graph` must outlive a builder. This one takes a single batch at a time.
std::unique_ptr<FragmentBuilder> MakeCpuBuilder(const GraphPart& graph, int threads);

// Works on the stream of `stream`. Defined only in a CUDA build.
std::unique_ptr<FragmentBuilder> MakeCudaBuilder(const GraphPart& graph,
                                                 const std::shared_ptr<Stream>& stream);

// The CUDA builder's source on Thrust's host back end. Defined only in tests.
std::unique_ptr<FragmentBuilder> MakeCudaBuilderOnHost(const GraphPart& graph,
                                                       const std::shared_ptr<Stream>& stream);

}  // namespace cleave
