#pragma once

// What a sampler hands to its worker. A mini-batch is split among the graph's parts: each worker
// computes the vertices that its part owns, and between layers the workers exchange ("shuffle") the
// rows that the others' edges need. A Fragment is one worker's share of one layer, like a DGL block
// or one of PyG's bipartite adjacencies. Arrays lie in the device's memory, vectors on the host.

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/device/array.h"
#include "common/device/host_device.h"
#include "common/graph/timed_vertex.h"

namespace cleave {

// Names an edge by its destination's stable id and its place among that vertex's in-edges, as the
// store's ReadTopology sends them. No worker count, layout, device or job setting changes it.
CLEAVE_HOST_DEVICE constexpr int64_t EdgeId(int32_t destination, int32_t place) {
  return int64_t{destination} << 32 | place;
}
// The id of what the dataset does not store: an added self-loop, or a relational model's root.
inline constexpr int64_t kNoEdgeId = -1;

// The part of one layer of a mini-batch whose destinations one partition owns.
//
// Its sources are numbered: the destinations first, then the part's other vertices that it or a
// peer needs, then the vertices of other parts, by part. The local sources are the destinations of
// the layer below.
//
// Say part 0 owns a, b and c, and part 1 owns x. Here a samples b and x; in part 1, x samples c.
//
//   sources        0: a   1: b   2: c   3: x      destinations 1, local 3, remote 1
//   offsets        [0, 2]
//   sources        [1, 3]                         the edges b -> a and x -> a
//   send_rows      [2]     send_counts    [0, 1]  c goes to part 1
//                          receive_counts [0, 1]  x comes from part 1
struct Fragment {
  explicit Fragment(const std::shared_ptr<Stream>& stream)
      : offsets(stream),
        sources(stream),
        weights(stream),
        edge_ids(stream),
        edge_ages(stream),
        out_offsets(stream),
        out_edges(stream),
        out_destinations(stream),
        send_rows(stream),
        list_destinations(stream) {}

  int32_t source_count() const { return local_sources + remote_sources; }
  int64_t RunSize(int64_t run) const { return run_starts[run + 1] - run_starts[run]; }

  int32_t destinations = 0;
  int32_t local_sources = 0;
  int32_t remote_sources = 0;

  // The edges in CSC form: destination i has the sources from offsets[i] up to offsets[i + 1].
  Array<int64_t> offsets;
  Array<int32_t> sources;
  // What each edge's message is multiplied by. Empty unless the model is GCN, sums over a sample,
  // or uses the dataset's weights.
  Array<float> weights;
  // Each edge's EdgeId. Empty unless SamplerNeeds::edge_ids.
  Array<int64_t> edge_ids;
  // Each edge's code of edge_ages.h. Empty unless SamplerNeeds::edge_ages.
  Array<int32_t> edge_ages;

  // The same edges by source (CSR), so that the backward pass needs no atomics. `out_edges` indexes
  // the arrays above. All three are empty if no gradient flows to this layer's sources.
  Array<int64_t> out_offsets;
  Array<int64_t> out_edges;
  Array<int32_t> out_destinations;

  // The shuffle index: the local sources that each part needs, and how many rows each sends here.
  Array<int32_t> send_rows;
  std::vector<int64_t> send_counts;
  std::vector<int64_t> receive_counts;

  // Empty unless the model is relational. `offsets` then delimits lists in place of destinations:
  // one for each pair of a destination and an edge type that has edges, and `out_destinations`
  // names lists too. The lists of one edge type are consecutive, and make a run. After those comes
  // a run for each vertex type, with a root list for each destination, which holds just itself.
  std::vector<int64_t> run_starts;  // Each run's first list, and then the count of lists.
  Array<int32_t> list_destinations;
};

// Calls `visit` with a pointer to each array of a Fragment, in the order in which they travel.
template <typename Visit>
void ForEachFragmentArray(const Visit& visit) {
  visit(&Fragment::offsets);
  visit(&Fragment::sources);
  visit(&Fragment::weights);
  visit(&Fragment::edge_ids);
  visit(&Fragment::edge_ages);
  visit(&Fragment::out_offsets);
  visit(&Fragment::out_edges);
  visit(&Fragment::out_destinations);
  visit(&Fragment::send_rows);
  visit(&Fragment::list_destinations);
}

// The edges that one worker scores in a step on links or edges, as fragments above the last layer.
// All but `relations` share one numbering of sources, in which that layer's destinations are the
// local ones, and `anchors` has the shuffle index for them. Empty in any other job.
struct LinkTargets {
  explicit LinkTargets(const std::shared_ptr<Stream>& stream)
      : anchors(stream),
        candidates(stream),
        relations(stream),
        positives(stream),
        answers(stream) {}

  Fragment anchors;  // For each edge, its source.
  // For each edge, its destination and then its negatives. An edge task has no negatives, and there
  // `candidates.edge_ids` says which edge each one is.
  Fragment candidates;
  Fragment relations;  // For each edge, its type.

  // Where the edges share their negatives, `candidates` has instead a list of one for each of
  // those. Both it and `anchors` then come in a run for each vertex type, and `answers` has the
  // place of each edge's true destination within its run, or -1. If the negatives are only a
  // sample, `positives` has each edge's destination. Otherwise these two are empty.
  Fragment positives;
  Array<int32_t> answers;
};

// One worker's share of a mini-batch.
struct Batch {
  Batch(const std::shared_ptr<Stream>& stream, int layers)
      : input_rows(stream),
        vertex_ids(stream),
        links(stream),
        target_numbers(stream),
        distinct_rows(stream),
        repeats(stream) {
    for (int layer = 0; layer < layers; ++layer) fragments.emplace_back(stream);
  }

  int32_t targets() const { return fragments.back().destinations; }
  const Fragment& Of(int layer) const { return fragments[fragments.size() == 1 ? 0 : layer]; }
  // Starts with the index of each target's label.
  const Array<int32_t>& label_rows() const {
    return target_numbers.size() > 0 ? target_numbers : input_rows;
  }

  int64_t global_targets = 0;  // Of a training step, over all workers.
  // Without added self-loops, and without those that an earlier micro-batch of the step sampled.
  int64_t sampled_edges = 0;
  // Whether further micro-batches of this step, or further chunks of this layer, follow.
  bool more = false;
  // Of a chunk: whether all layers have the same chunks, so that reading one layer's is enough.
  bool serves_every_layer = false;
  // The part's row of each local source of the input layer. Each layer's destinations, and so the
  // targets, are a prefix of these.
  Array<int32_t> input_rows;
  // The stable id of each destination of the input layer, or in training with
  // SamplerNeeds::input_ids, of each input row.
  Array<int64_t> vertex_ids;
  // From the input layer to the targets. For the whole graph, one serves every layer, and input row
  // i is the part's row i.
  std::vector<Fragment> fragments;
  LinkTargets links;

  // The rest is only for a temporal job, where a vertex is a source once for each of its cut-offs.
  Array<int32_t> target_numbers;  // In a vertex task: each target's index in TimedTargets.
  // In training with learned embeddings: the distinct `input_rows`, and for each a list of the
  // places where it occurs.
  Array<int32_t> distinct_rows;
  Fragment repeats;
};

// A batch's fragments that belong to no layer.
template <typename AnyBatch>
auto ExtraFragments(AnyBatch& batch) {
  return std::array{&batch.links.anchors, &batch.links.candidates, &batch.links.relations,
                    &batch.links.positives, &batch.repeats};
}

// Calls `visit` on each array of a batch, in the order in which they travel.
template <typename AnyBatch, typename Visit>
void ForEachArray(AnyBatch& batch, Visit visit) {
  visit(batch.input_rows);
  visit(batch.vertex_ids);
  visit(batch.target_numbers);
  visit(batch.distinct_rows);
  visit(batch.links.answers);
  const auto visit_all = [&](auto& fragment) {
    ForEachFragmentArray([&](auto array) { visit(fragment.*array); });
  };
  for (auto& fragment : batch.fragments) visit_all(fragment);
  for (auto* fragment : ExtraFragments(batch)) visit_all(*fragment);
}

// What a batch is for. Only training samples; the others take every neighbour. The numbers are
// those of the protocol's BatchKind.
enum class BatchKind {
  kTraining = 1,
  kValidation = 2,
  kPrediction = 3,
  // Layer-wise inference: each batch is one layer's fragment for a chunk of the vertices.
  kPredictionChunks = 4,
  kValidationChunks = 5,
  // Given vertices, and all those within as many hops as there are layers.
  kHalo = 6,
  // Given vertices, each at a cut-off time.
  kAtTimes = 7,
};

inline bool IsChunked(BatchKind kind) {
  return kind == BatchKind::kPredictionChunks || kind == BatchKind::kValidationChunks;
}

// How far a sampler works ahead of its worker.
struct PrefetchDepth {
  // How many batches are sampled in one set of kernel launches, up to kMaxGroup. All samplers of a
  // replica must agree, or they deadlock.
  int group = 1;
  // How many of the latest batches stay valid. A worker needs two if it queues a step before the
  // last is done.
  int held = 1;
};

// What a worker sees of its sampler. One thread at a time calls each method, and every worker of a
// replica makes the same calls.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // The next micro-batch, or a step's whole batch. It stays valid for PrefetchDepth::held calls.
  virtual const Batch& NextTraining() = 0;
  // The next chunk of layer-wise inference, valid until the next call. The first layer's chunks
  // come first, and come again after the last layer's.
  virtual const Batch& NextChunk(BatchKind kind) = 0;
  // A batch with every neighbour. Each kind may be asked for once.
  virtual Batch Evaluation(BatchKind kind) = 0;
  // Fills `batch` with distinct vertices, by stable id, and the halo that the layers need for them.
  // Only where the graph is in one part.
  virtual void BuildHalo(std::span<const int32_t> vertices, Batch& batch) = 0;
  // A temporal job evaluates by this call alone. It fills `batch` with these vertices of the part,
  // in their order, and what the layers need of the graph as it was at each one's cut-off.
  virtual void BuildAtTimes(std::span<const TimedVertex> targets, bool hides_held_out,
                            Batch& batch) = 0;
};

}  // namespace cleave
