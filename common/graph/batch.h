#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/device/array.h"

namespace cleave {

// The part of one layer of a mini-batch whose destinations one partition owns.
//
// Its sources are numbered: the destinations first, then the part's other vertices that it or a
// peer needs, then the vertices of other parts, by part. The local sources are the destinations of
// the layer below.
//
// Say part 0 owns a, b and c, and part 1 owns x. Here a draws b and x; in part 1, x draws c.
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
        out_offsets(stream),
        out_edges(stream),
        out_destinations(stream),
        send_rows(stream),
        list_destinations(stream),
        edge_types(stream) {}

  int32_t source_count() const { return local_sources + remote_sources; }
  int64_t RunSize(int64_t run) const { return run_starts[run + 1] - run_starts[run]; }

  int32_t destinations = 0;
  int32_t local_sources = 0;
  int32_t remote_sources = 0;

  // The edges, by destination. Only GCN, a sum over a sample, and weighted messages have weights.
  Array<int64_t> offsets;
  Array<int32_t> sources;
  Array<float> weights;

  // The same edges by source, so that the backward pass needs no atomics. Empty if it needs none.
  Array<int64_t> out_offsets;
  Array<int64_t> out_edges;
  Array<int32_t> out_destinations;

  // The shuffle index: the local sources that each part needs, and how many rows each sends here.
  Array<int32_t> send_rows;
  std::vector<int64_t> send_counts;
  std::vector<int64_t> receive_counts;

  // For a relational model, `offsets` has a list for each destination and edge type that has edges.
  // The lists come in a run for each edge type. A run for each vertex type follows, in which a
  // destination's list is just itself.
  std::vector<int64_t> run_starts;
  Array<int32_t> list_destinations;
  Array<int32_t> edge_types;  // Only until the sampler has made those lists.
};

// One worker's target edges, above the last layer. `anchors` and `candidates` number their sources
// alike, with that layer's destinations as the local ones, and `anchors` has the shuffle index.
struct LinkTargets {
  explicit LinkTargets(const std::shared_ptr<Stream>& stream)
      : anchors(stream), candidates(stream), relations(stream), answers(stream) {}

  Fragment anchors;     // For each edge, its source.
  Fragment candidates;  // For each edge, its destination and then its negatives.
  Fragment relations;   // For each edge, its type.
  // Against all vertices, `candidates` has instead a list of one for each of them. Both it and
  // `anchors` then come in a run for each vertex type, and this is each destination's place there.
  Array<int32_t> answers;
};

// One worker's share of a mini-batch.
struct Batch {
  Batch(const std::shared_ptr<Stream>& stream, int layers)
      : input_rows(stream), vertex_ids(stream), links(stream) {
    for (int layer = 0; layer < layers; ++layer) fragments.emplace_back(stream);
  }

  int32_t targets() const { return fragments.back().destinations; }
  const Fragment& Of(int layer) const { return fragments[fragments.size() == 1 ? 0 : layer]; }

  int64_t global_targets = 0;  // Of a training step, over all workers.
  // Without added self-loops, and without what an earlier piece of the step has drawn.
  int64_t sampled_edges = 0;
  bool more = false;  // Whether further pieces of this step, or runs of this layer, follow.
  // The part's row of each local source of the input layer. Each layer's destinations, and so the
  // targets, are a prefix of these.
  Array<int32_t> input_rows;
  // The stable id of each destination of the input layer.
  Array<int64_t> vertex_ids;
  // From the input layer to the targets. For the whole graph, one serves every layer, and input row
  // i is the part's row i.
  std::vector<Fragment> fragments;
  LinkTargets links;
};

template <typename AnyBatch>
auto LinkFragments(AnyBatch& batch) {
  return std::array{&batch.links.anchors, &batch.links.candidates, &batch.links.relations};
}

// Calls `visit` on each array of a batch, in the order in which they travel.
template <typename AnyBatch, typename Visit>
void ForEachArray(AnyBatch& batch, Visit visit) {
  visit(batch.input_rows);
  visit(batch.vertex_ids);
  visit(batch.links.answers);
  const auto visit_all = [&](auto& fragment) {
    visit(fragment.offsets);
    visit(fragment.sources);
    visit(fragment.weights);
    visit(fragment.out_offsets);
    visit(fragment.out_edges);
    visit(fragment.out_destinations);
    visit(fragment.send_rows);
    visit(fragment.list_destinations);
  };
  for (auto& fragment : batch.fragments) visit_all(fragment);
  for (auto* fragment : LinkFragments(batch)) visit_all(*fragment);
}

// The numbers and the meanings are those of the protocol's BatchKind.
enum class BatchKind {
  kTraining = 1,
  kValidation = 2,
  kPrediction = 3,
  kPredictionChunks = 4,
  kValidationChunks = 5,
  kHalo = 6,
};

inline bool IsChunked(BatchKind kind) {
  return kind == BatchKind::kPredictionChunks || kind == BatchKind::kValidationChunks;
}

// How batches flow from a sampler to its worker.
struct PrefetchDepth {
  // How many are sampled in one go. All samplers of a replica must agree, or they deadlock.
  int group = 1;
  // How many of the latest stay valid, for a worker that queues a step before the last is done.
  int held = 1;
};

// What a worker sees of its sampler. One thread at a time calls each method, and every worker of a
// replica makes the same calls.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // The next piece of a step's batch, valid for as many calls as the pace holds.
  virtual const Batch& NextTraining() = 0;
  // The next run of a sweep, valid until the next call.
  virtual const Batch& NextChunk(BatchKind kind) = 0;
  // A batch with every neighbour. Each kind may be asked for once.
  virtual Batch Evaluation(BatchKind kind) = 0;
  // Fills `batch` with distinct vertices, by stable id, and the halo that the layers need for them.
  // Only where the graph is in one part.
  virtual void BuildHalo(std::span<const int32_t> vertices, Batch& batch) = 0;
};

}  // namespace cleave
