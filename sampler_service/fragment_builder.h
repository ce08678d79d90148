#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/graph/batch.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/neighbor_sampling.h"
#include "sampler_service/relation_grouping.h"
#include "sampler_service/selective_sampling.h"

namespace cleave {

// A batch that is being built. Its vectors are on the host.
struct Draft {
  Fragment& fragment() const { return batch->fragments[layer]; }

  Batch* batch;
  std::vector<int32_t> target_rows;
  bool with_input_ids = false;  // As SamplerNeeds::input_ids. The same for a whole group.
  // The rest describe the layer that is being built.
  int layer = 0;
  KeyedRandom random = {};
  std::vector<int32_t> remote = {};     // The distinct sources in other parts, by position.
  std::vector<int32_t> requested = {};  // The rows that other parts ask for.
};

// The device's side of sampling, for a group of up to kMaxGroup batches at once. The frontier is
// the rows whose in-edges the next layer down needs. BatchBuilder makes the calls in this order:
//
//   Start
//   for each layer, from the targets to the input:
//     Sample, after which BatchBuilder asks the other parts and fills in `requested`
//     NumberSources, GroupByRelation (if relational), Transpose (if gradients need it)
//   Finish
//
// Every builder gives the same fragments, bit for bit, in groups of any size. One thread at a time
// uses a builder, and one that has thrown is not used again.
class FragmentBuilder {
 public:
  virtual ~FragmentBuilder() = default;

  // Makes the targets the frontier. The drafts must stay where they are until Finish.
  virtual void Start(std::span<Draft> drafts) = 0;
  // Samples the frontier's in-edges, and lists each draft's `remote` sources. The second takes a
  // group of one batch only.
  virtual void Sample(const NeighborSampling& sampling, const SamplerType& sampler) = 0;
  virtual void Sample(const SelectiveSampling& sampling, const SamplerType& sampler) = 0;
  // Numbers the sources and the `requested` rows as Fragment describes. The local ones become the
  // frontier.
  virtual void NumberSources() = 0;
  // Rearranges the edges into a relational model's lists. They must come from a SelectiveSampling.
  virtual void GroupByRelation(const RelationOptions& options) = 0;
  // Lists the edges by source.
  virtual void Transpose() = 0;
  // Makes the frontier the input rows, and waits until the batches are complete.
  virtual void Finish() = 0;
};

// `graph` must outlive a builder. This one takes a single batch at a time.
std::unique_ptr<FragmentBuilder> MakeCpuBuilder(const GraphPart& graph, int threads);

// Queues its work on `stream`. Defined only in a CUDA build.
std::unique_ptr<FragmentBuilder> MakeCudaBuilder(const GraphPart& graph,
                                                 const std::shared_ptr<Stream>& stream);

}  // namespace cleave
