#include "common/job/planning/memory_estimate.h"

#include <cmath>
#include <iterator>

#include "common/graph/limits.h"

namespace cleave {
namespace {

// Sizes are in bytes unless their names say otherwise. Most are allowances with some slack for
// buffers that grow, and not exact sums.

constexpr double kFloat = sizeof(float);
constexpr double kIndex = sizeof(int32_t);
constexpr double kMebibyte = 1 << 20;
// Each daemon's messages in flight, and its threads' stacks and heaps.
constexpr double kDaemonOverhead = 8 * kMebibyte;

// Weights, gradients, the best weights, their copies in a checkpoint that is being sent, and
// kernels' partial sums.
constexpr double kCopiesWithoutOptimizer = 16;
// An optimiser's state tensor, and its copies in that checkpoint.
constexpr double kCopiesPerOptimizerState = 4;

// Where embeddings are learned: each row's vertex, its slot, its hotness, and its place in the
// cache of the optimiser's state.
constexpr double kEmbeddingIndexPerRow = 24;

// For each row of a worker's part: its label, its split and its slot in the feature cache.
constexpr double kWorkerPerRow = 2 * kIndex + 1;
// Evaluation adds the row's rank in that cache, and its slots in two layers' outputs.
constexpr double kWorkerPerEvaluatedRow = 3 * kIndex;
// Tasks other than classification hold targets and outputs, each as wide as the model's output.
constexpr double kCopiesOfOutputs = 4;

// For each row of a sampler's part: where its edges are, and what weights and evaluation add.
constexpr double kSamplerPerRow = 16;
constexpr double kSamplerPerWeightedRow = 4;
constexpr double kSamplerPerEvaluatedRow = 2;
constexpr double kBitsPerByte = 8;
constexpr double kSamplerFlagsPerVertex = 2 / kBitsPerByte;
// The list of training vertices, and an epoch's shuffle of it.
constexpr double kSamplerPerTarget = 28;
// A fragment builder numbers its sources in an array over all vertices. A job that both trains and
// evaluates has this many such arrays, and any other has one.
constexpr double kBuilderArraysWithEvaluation = 3;

// The VertexTable that each daemon holds while it loads its part.
constexpr double kWorkerLoadingPerVertex = 17;
constexpr double kWorkerLoadingPerRow = kIndex;
constexpr double kSamplerLoadingPerVertex = 13;

// A training fragment's lists, which hold each edge both by destination and by source.
constexpr double kListsPerDestination = 16;
constexpr double kListsPerEdge = 20;
constexpr double kListsPerSource = 12;
// One batch in use and two ahead of it. The fourth stands for a GPU builder's scratch space, which
// is 16 bytes an edge.
constexpr double kBatchesHeld = 4;
// An evaluation's lists, which hold edges by destination only.
constexpr double kEvaluationListsPerEdge = 8;
constexpr double kEvaluationListsPerDestination = 20;
// A relational layer's lists, for each pair of a destination and an edge type, and for each edge.
constexpr double kIndicesPerRelationSum = 4;
constexpr double kIndicesPerRelationEdge = 8;
// The buffers in which workers exchange rows, each for about one part's share of the sources.
constexpr double kExchangeBuffers = 3;

// A vertex that sampling reaches has more edges than the mean one does: allow for this many times.
constexpr double kDegreesOfSampled = 4;
// A temporal job's daemons each list all its targets, with their cut-offs and labels.
constexpr double kPerTimedTarget = 64;

// Smaller chunks would spend their time on being handed from sampler to worker.
constexpr double kLeastChunkBytes = 6 * kMebibyte;
constexpr double kChunksPerMicroBatch = 4;  // By their memory.
// Chunked inference reads one layer's outputs while it writes the next one's.
constexpr double kLayersHeldInChunks = 2;
// In inference by halos, a worker knows the vertices of every part.
constexpr double kHaloIndexPerVertex = 8;
// Each batch of a group has its own source numbers, and its own bitmap of sources with their ranks.
// Its places in the ring of batches and the builder's sorts come to twice a lone batch's lists.
constexpr double kGroupPerVertex = kIndex + kSamplerFlagsPerVertex;
constexpr double kGroupCopiesOfLists = 2;

// An EdgeSplit has the hash of each vertex's id, and the held-out pairs while they are sorted.
constexpr double kSplitPerVertex = sizeof(uint64_t);
constexpr double kSortingPerPair = 32;
// A worker's buffers for link prediction's loss and its evaluation.
constexpr double kFloatsPerScoredPair = 24;
constexpr double kCopiesOfLinkRows = 5;
constexpr double kQueriesPerScoredEdge = 4;  // From both ends, in validation and in test.
constexpr double kBytesPerQuery = 160;
constexpr double kKnownAnswersPerEdge = 8;
// The baseline counts how often each vertex is an answer to each relation, from both ends, and
// sorts those counts. They lie in arrays over the vertices or in hash tables, whichever is smaller.
constexpr double kPopularityPerVertex = 16;
constexpr double kPopularityPerEdge = 80;
// A sampler's lists of a batch's ends and negatives, and its share of the training edges.
constexpr double kListsPerLinkEnd = 32;
constexpr double kSamplerPerTrainingEdge = 24;
// Putting them in the order of time takes each one's time and a counter.
constexpr double kSortingPerTimedEdge = 16;
// The vertex of each embedding that an evaluation has computed, and its place while they are
// sorted.
constexpr double kIndexPerLinkOutput = 12;
// An edge task's worker lists every training label while it loads, and keeps its own target edges.
constexpr double kWorkerPerLabelledEdge = 32;
constexpr double kWorkerPerTargetEdge = 48;
constexpr double kCopiesOfDecoderRows = 12;

}  // namespace

MemoryEstimate::MemoryEstimate(const JobPlan& job, Skew skew)
    : job_(job),
      shape_(job),
      parts_(job.parallel.parts),
      targets_(job.trains() ? std::ceil(shape_.batch * skew.replica * parts_ / job.parallel.workers)
                            : 1),
      rows_(job.parallel.balances_edges
                ? shape_.vertices
                : std::min(shape_.vertices, shape_.vertices * kImbalance * skew.part / parts_)),
      evaluates_(job.infers() || job.evaluation.epochs_per_validation > 0 ||
                 job.parallel.repartition_epochs > 0) {}

int64_t MemoryEstimate::most_micro_batches() const {
  const bool needs_whole_batches = job_.links || job_.needs_whole_batches();
  return needs_whole_batches ? 1 : static_cast<int64_t>(targets_);
}

PageableBytes MemoryEstimate::Pageable() const {
  PageableBytes bytes{.features = rows_ * shape_.feature_bytes,
                      .topology = shape_.edges * rows_ / shape_.vertices * shape_.edge_bytes};
  if (!job_.trains()) return bytes;
  const double tables = StateNames(job_.training.optimizer.type).size() + 1.0;  // With the best.
  bytes.embedding_state = tables * shape_.learned_floats * rows_ / shape_.vertices * kFloat;
  if (job_.links) bytes.training_edges = shape_.training / parts_ * kSamplerPerTrainingEdge;
  if (job_.predicts_links() && evaluates_) {
    bytes.link_outputs = rows_ * shape_.layers.front().out_width * kCopiesOfOutputs * kFloat;
  }
  return bytes;
}

PairBytes MemoryEstimate::Rest(int64_t micro_batches, double chunk_size, bool shared) const {
  PairBytes working = OfTraining(micro_batches);
  if (evaluates_ && chunk_size > 0) working = working + OfChunk(chunk_size);
  if (job_.sampling.temporal) {
    const double in_table = job_.has_target_table ? job_.graph.table_targets : 0;
    const double targets = std::max({shape_.training, shape_.vertices, in_table}) * kPerTimedTarget;
    working = working + PairBytes{targets, targets};
    if (evaluates_ && chunk_size == 0) working = working + OfChunk(kUsualTimedChunk);
  } else if (evaluates_ && chunk_size == 0) {
    const double edges = shape_.edges * rows_ / shape_.vertices;
    for (const Layer& layer : shape_.layers) {
      working = working + OfEvaluation(layer, rows_, edges, shape_.vertices);
    }
  }
  return WithFixed(working, shared);
}

PairBytes MemoryEstimate::RestForHalo(const v1::Halo& halo, bool shared) const {
  PairBytes working;
  for (int hop = 0; hop < std::ssize(shape_.layers); ++hop) {
    const PairBytes own = OfEvaluation(shape_.layers[hop], halo.vertices(hop), halo.edges(hop),
                                       halo.vertices(hop + 1));
    // The worker receives the next part's lists meanwhile.
    working = working + own + PairBytes{own.sampler, 0};
  }
  // It also loads that part's input rows.
  working.worker += *halo.vertices().rbegin() * shape_.layers.back().in_width * kFloat +
                    shape_.vertices * kHaloIndexPerVertex;
  return WithFixed(working, shared);
}

double MemoryEstimate::ChunkSize(int64_t micro_batches) const {
  if (!evaluates_) return 0;
  const double bytes = OfTraining(micro_batches).worker / kChunksPerMicroBatch;
  return std::ceil(std::max(kLeastChunkBytes, bytes) / OfChunk(1).worker);
}

PairBytes MemoryEstimate::OfChunk(double size) const {
  PairBytes total;
  for (const Layer& layer : shape_.layers) {
    total = total + OfLayer(layer, size / 2, size / 2, size, /*loads_inputs=*/true);
  }
  return total;
}

double MemoryEstimate::ChunkedActivations() const {
  return std::min(shape_.layers.size() - 1.0, kLayersHeldInChunks) * rows_ *
         shape_.layers.front().in_width * kFloat;
}

double MemoryEstimate::SlicedActivations() const {
  // One slice of all columns, and as much again to cover its blocks. On a GPU, which does not
  // slice, that is two layers' outputs.
  double widest = 0;
  for (const Layer& layer : shape_.layers) {
    widest = std::max(widest, std::min(layer.in_width, layer.out_width));
  }
  return std::max(ChunkedActivations(), 2 * rows_ * widest * kFloat);
}

double MemoryEstimate::OfGroup(int group) const {
  double inputs = targets_;
  for (const Layer& layer : shape_.layers) {
    inputs *= 1 + (layer.fanout < 0 ? shape_.vertices : layer.fanout);
  }
  // The next step's input rows are loaded while this one's are in use.
  return std::min(inputs, shape_.vertices) * shape_.layers.back().in_width * kFloat +
         group * (shape_.vertices * kGroupPerVertex + kGroupCopiesOfLists * OfTraining(1).sampler);
}

double MemoryEstimate::CopiesOfWeights() const {
  return kCopiesWithoutOptimizer +
         kCopiesPerOptimizerState * StateNames(job_.training.optimizer.type).size();
}

// What learned embeddings, links and rows of values add to plain classification.
PairBytes MemoryEstimate::OfTask() const {
  PairBytes bytes;
  if (shape_.learned_floats > 0) bytes.worker = rows_ * kEmbeddingIndexPerRow;
  const double held_out = shape_.edges - shape_.training;
  const double split =
      job_.links ? shape_.vertices * kSplitPerVertex + held_out * kSortingPerPair : 0;
  bytes.sampler += split;
  if (job_.trains_links() && job_.sampling.temporal) {
    bytes.sampler += shape_.training * kSortingPerTimedEdge;
  }
  if (job_.model.Needs().edge_ids) {
    // Edges' inputs are never paged.
    bytes.worker += shape_.edges * rows_ / shape_.vertices * (job_.model.edge_width + 1) * kFloat +
                    shape_.vertices * kIndex + split;
  }
  if (job_.labels_edges()) return WithEdgeTask(bytes, split);
  if (job_.infers() || TraitsOf(job_.task).targets == TaskTargets::kClass) return bytes;
  if (job_.links) return WithLinkTraining(bytes, *job_.links, split);
  bytes.worker += rows_ * shape_.layers.front().out_width * kCopiesOfOutputs * kFloat;
  return bytes;
}

PairBytes MemoryEstimate::WithEdgeTask(PairBytes bytes, double split) const {
  const EdgeDecoderOptions& decoder = *job_.model.edge_decoder;
  const double width = shape_.layers.front().out_width;
  const double own_edges = shape_.edges * rows_ / shape_.vertices;
  const double edges =
      std::min<double>(shape_.edges, std::max(job_.training.batch_size, kEdgesDecodedAtOnce));
  bytes.worker +=
      split + shape_.edges * kWorkerPerLabelledEdge + own_edges * kWorkerPerTargetEdge +
      (own_edges * (decoder.edge_inputs + kCopiesOfOutputs * decoder.outputs) +
       shape_.vertices * job_.edge_inputs.summaries_width() * 2 + rows_ * kCopiesOfOutputs * width +
       edges * kCopiesOfDecoderRows * (width + decoder.edge_inputs)) *
          kFloat;
  bytes.sampler += edges * 2 * kListsPerLinkEnd * kBatchesHeld + shape_.training * kSortingPerPair;
  return bytes;
}

// `split` is the size of an EdgeSplit.
PairBytes MemoryEstimate::WithLinkTraining(PairBytes bytes, const LinkPlan& links,
                                           double split) const {
  const double width = shape_.layers.front().out_width;
  const double edges = std::min<double>(shape_.training, job_.training.batch_size);
  const double shared = links.scores_all_vertices() ? shape_.vertices : links.negatives;
  const double own_negatives = links.shares_negatives() ? 0 : links.negatives;
  const double scores = links.shares_negatives()
                            ? std::min(edges * shared, kMostLinkScores + shared)
                            : edges * (1 + own_negatives) * kFloatsPerScoredPair;
  const double queries =
      kQueriesPerScoredEdge * std::min<double>(shape_.edges, links.max_scored_edges);
  const double popularity =
      std::min(kPopularityPerVertex * shape_.vertices * std::max<int64_t>(1, job_.graph.edge_types),
               kPopularityPerEdge * shape_.training);
  bytes.worker += (scores + kCopiesOfLinkRows * (edges + shape_.batch) * width) * kFloat +
                  queries * kBytesPerQuery + shape_.edges * kKnownAnswersPerEdge +
                  rows_ * kIndexPerLinkOutput + popularity +
                  job_.graph.edge_types * width * kFloat * CopiesOfWeights();
  // The worker has an EdgeSplit too. With DistMult, each split sorts every pair for a while, to
  // find the edge types that mirror each other.
  const double sorting =
      links.decoder == LinkDecoder::kDistMult ? shape_.edges * kSortingPerPair : 0;
  bytes = bytes + PairBytes{split + sorting, sorting};
  bytes.sampler += edges * (2 + own_negatives) * kListsPerLinkEnd * kBatchesHeld;
  return bytes;
}

// What lasts for the whole attempt, whatever the sizes of its batches.
PairBytes MemoryEstimate::Fixed() const {
  double weights = 0;
  for (const Layer& layer : shape_.layers) weights += layer.footprint.weights;
  const double worker = kDaemonOverhead + weights * kFloat * CopiesOfWeights() +
                        rows_ * (kWorkerPerRow + (evaluates_ ? kWorkerPerEvaluatedRow : 0));

  const bool holds_positions = parts_ > 1 || job_.parallel.reorders;
  const bool holds_degrees = job_.model.Needs().degree_normalized;
  const double vertex_arrays = (job_.trains() && evaluates_ ? kBuilderArraysWithEvaluation : 1) +
                               (holds_positions ? 1 : 0) + (holds_degrees ? 1 : 0);
  const bool weighted = job_.sampling.edge_columns.Has<edge_column::Weight>();
  // The last term is a flag for each layer.
  const double per_row = kSamplerPerRow + (weighted ? kSamplerPerWeightedRow : 0) +
                         (evaluates_ ? kSamplerPerEvaluatedRow : 0) +
                         shape_.layers.size() / kBitsPerByte;
  const double sampler = kDaemonOverhead +
                         shape_.vertices * (vertex_arrays * kIndex + kSamplerFlagsPerVertex) +
                         rows_ * per_row + (job_.links ? 0 : shape_.training * kSamplerPerTarget);
  return OfTask() + PairBytes{worker, sampler};
}

// What loading takes is freed before the first batch, so only the larger of the two counts. Daemons
// that share memory load in turn.
PairBytes MemoryEstimate::WithFixed(PairBytes working, bool shared) const {
  const PairBytes loading = {
      shape_.vertices * kWorkerLoadingPerVertex + rows_ * kWorkerLoadingPerRow,
      shared ? 0 : shape_.vertices * kSamplerLoadingPerVertex};
  if (shared) return Fixed() + (loading.Peak(true) > working.Peak(true) ? loading : working);
  return Fixed() + PairBytes{std::max(working.worker, loading.worker),
                             std::max(working.sampler, loading.sampler)};
}

// One layer's forward and backward pass. Each factor of 2 is for values and their gradients.
PairBytes MemoryEstimate::OfLayer(const Layer& layer, double destinations, double edges,
                                  double sources, bool loads_inputs) const {
  const LayerFootprint& own = layer.footprint;
  const double lists = kBatchesHeld * (destinations * kListsPerDestination + edges * kListsPerEdge +
                                       sources * kListsPerSource);
  const double copies_of_sources = (loads_inputs ? 1 : 0) +
                                   (loads_inputs && own.gathers_input ? 1 : 0) + own.source_copies +
                                   (parts_ > 1 ? kExchangeBuffers / parts_ : 0);
  // A relational layer aggregates, and scores attention, for each edge type apart.
  const double relations = shape_.relations;
  const double sums = destinations + std::min(edges, destinations * relations);
  double floats =
      sums * own.aggregated_width + destinations * (own.kept_width + 2 * layer.out_width) +
      sources * (copies_of_sources * layer.in_width + 2 * own.heads * std::max(relations, 1.0)) +
      edges * (2 * own.heads + own.edge_width);
  if (relations > 0) {
    floats += sums * (layer.out_width + kIndicesPerRelationSum * kBatchesHeld) +
              edges * kIndicesPerRelationEdge;
  }
  // Learned inputs have gradients, which features have not.
  if (shape_.learned_floats > 0 && loads_inputs) floats += sources * layer.in_width;
  return {floats * kFloat + lists, lists};
}

// One layer of an evaluation that takes a single batch.
PairBytes MemoryEstimate::OfEvaluation(const Layer& layer, double destinations, double edges,
                                       double sources) const {
  const double lists =
      edges * kEvaluationListsPerEdge + destinations * kEvaluationListsPerDestination;
  const bool is_input = &layer == &shape_.layers.back();
  const double values = OfLayer(layer, destinations, 0, sources, is_input).worker +
                        edges * (layer.footprint.heads + layer.footprint.edge_width) * kFloat;
  return {values + lists, lists};
}

PairBytes MemoryEstimate::OfTraining(int64_t micro_batches) const {
  PairBytes total;
  if (job_.infers()) return total;
  double destinations = std::ceil(targets_ / micro_batches);
  for (const Layer& layer : shape_.layers) {
    // In time, a vertex is a destination once for each of its cut-offs, so nothing caps a layer.
    const bool temporal = job_.sampling.temporal;
    const double most_edges =
        temporal ? destinations * kDegreesOfSampled * shape_.edges / shape_.vertices : shape_.edges;
    const double sampled =
        layer.fanout < 0 ? most_edges : std::min(most_edges, destinations * layer.fanout);
    const bool merges = !temporal || &layer == &shape_.layers.back();
    const double most_sources = temporal ? destinations + shape_.vertices : shape_.vertices;
    const double sources =
        merges ? std::min(most_sources, destinations + sampled) : destinations + sampled;
    // Each destination may get a self-loop besides.
    total = total + OfLayer(layer, destinations, sampled + destinations, sources,
                            &layer == &shape_.layers.back());
    destinations = sources;
  }
  // That allows for a batch that falls wholly to one part. A module's needs are only a guess, and a
  // large one, so they count for twice the part's share.
  if (job_.model.module) total.worker *= std::min(1.0, 2 * rows_ / shape_.vertices);
  return total;
}

}  // namespace cleave
