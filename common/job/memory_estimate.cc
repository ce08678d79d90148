#include "common/job/memory_estimate.h"

#include <cmath>

#include "common/graph/limits.h"
#include "common/job/job_config.h"
#include "common/job/layout_choice.h"
#include "common/job/task_config.h"

namespace cleave {
namespace {

constexpr double kFloat = 4;
constexpr double kMebibyte = 1 << 20;
// Messages in flight, and the stacks and heaps of threads.
constexpr double kOverhead = 8 * kMebibyte;
// Weights, gradients, Adam's moments, the best weights, a checkpoint being sent, and kernels' sums.
constexpr double kCopiesOfWeights = 24;
// One in use, two ahead, and the builder's lists.
constexpr double kBatchesHeld = 4;
// Smaller runs of a sweep would spend their time on handing over.
constexpr double kLeastSweepBytes = 6 * kMebibyte;

}  // namespace

Estimate::Estimate(const v1::JobConfig& config, const v1::Dataset& dataset, Skew skew)
    : JobShape(config, dataset),
      trains_(!config.has_infer()),
      parts_(PartCount(config)),
      targets_(trains_ ? std::ceil(batch * skew.replica * parts_ / config.parallel().workers())
                       : 1),
      rows_(config.parallel().balance() == "edges"
                ? vertices
                : std::min(vertices, vertices * kImbalance * skew.part / parts_)),
      evaluates_(!trains_ || config.eval().every() > 0 || config.parallel().repartition() > 0),
      permutes_(parts_ > 1 || config.parallel().order() != kNativeOrder),
      whole_steps_(PredictsLinks(config) || learned_floats > 0),
      task_(OfTask(config, dataset)) {}

Bytes Estimate::Graph() const {
  return {learned_floats > 0 ? 0 : rows_ * feature_bytes, edges * rows_ / vertices * edge_bytes};
}

// What learned embeddings, links and rows of values add.
Bytes Estimate::OfTask(const v1::JobConfig& config, const v1::Dataset& dataset) const {
  const double width = layers.front().out_width;
  Bytes bytes;
  if (learned_floats > 0) {
    // Moments, the best, and their copies on the way to a checkpoint; then the model's file.
    const double copies = trains_ ? 6 * rows_ / vertices + 3 : 3;
    bytes.worker = rows_ * (feature_bytes + 16) + learned_floats * copies * kFloat;
  }
  // An EdgeSplit has the hashes of the ids, and the held-out pairs while they are sorted.
  const double split = PredictsLinks(config) ? vertices * 8 + (edges - training) * 32 : 0;
  bytes.sampler += split;
  if (!trains_ || OutputKind(config) == v1::Classes::KIND_UNSPECIFIED) return bytes;
  bytes.worker += rows_ * width * 4 * kFloat;
  if (!PredictsLinks(config)) return bytes;
  const double links = std::min<double>(training, config.train().batch_size());
  const int negatives = config.link().negatives();
  const double scores = negatives == kAllNegatives
                            ? std::min(links * vertices, kMostLinkScores + vertices)
                            : links * (1 + negatives) * 24;
  const double queries = 4 * std::min<double>(edges, config.eval().max_edges());
  bytes.worker += (scores + 5 * (links + batch) * width) * kFloat + queries * 160 + edges * 8 +
                  dataset.edge_types_size() * width * kFloat * kCopiesOfWeights;
  // The worker has an EdgeSplit too. To find mirrors, each sorts every pair for a while.
  const double mirrors = config.link().decoder() == "distmult" ? edges * 32 : 0;
  bytes = bytes + Bytes{split + mirrors, mirrors};
  bytes.sampler += links * (2 + std::max(negatives, 0)) * 32 * kBatchesHeld + training * 20;
  return bytes;
}

Bytes Estimate::Rest(int64_t pieces, double sweep, bool shared) const {
  Bytes working = Training(pieces);
  if (evaluates_ && sweep > 0) working = working + Sweep(sweep);
  for (size_t hop = 0; evaluates_ && sweep == 0 && hop < layers.size(); ++hop) {
    working = working + OfEvaluation(layers[hop], rows_, edges * rows_ / vertices, vertices);
  }
  return WithFixed(working, shared);
}

Bytes Estimate::RestAround(const v1::Halo& halo, bool shared) const {
  Bytes working;
  for (int hop = 0; hop < std::ssize(layers); ++hop) {
    const Bytes own =
        OfEvaluation(layers[hop], halo.vertices(hop), halo.edges(hop), halo.vertices(hop + 1));
    // The next part's lists are built meanwhile.
    working = working + own + Bytes{own.sampler, 0};
  }
  // And its input rows loaded; and the worker knows every part's vertices.
  working.worker += *halo.vertices().rbegin() * layers.back().in_width * kFloat + vertices * 8;
  return WithFixed(working, shared);
}

double Estimate::SweepSize(int64_t pieces) const {
  if (!evaluates_) return 0;
  return std::ceil(std::max(kLeastSweepBytes, Training(pieces).worker / 4) / Sweep(1).worker);
}

Bytes Estimate::Sweep(double size) const {
  Bytes total;
  for (const Layer& layer : layers) total = total + OfLayer(layer, size / 2, size / 2, size, true);
  return total;
}

double Estimate::SweptRows() const {
  return std::min(layers.size() - 1.0, 2.0) * rows_ * layers.front().in_width * kFloat;
}

double Estimate::OfGroup(int group) const {
  double inputs = targets_;
  for (const Layer& layer : layers) inputs *= 1 + (layer.fanout < 0 ? vertices : layer.fanout);
  return std::min(inputs, vertices) * layers.back().in_width * kFloat +
         group * (vertices * 8 + 2 * Training(1).sampler);
}

Bytes Estimate::Fixed() const {
  double weights = 0;
  for (const Layer& layer : layers) weights += layer.weights;
  // Each builder's source numbers, then positions and degrees where they are needed.
  const double vertex_arrays =
      (trains_ && evaluates_ ? 3 : 1) + (permutes_ ? 1 : 0) + (model.weighs_by_degree() ? 1 : 0);
  // Labels and cache slots, and for an evaluation the ranking and the slots of two layers.
  return task_ +
         Bytes{kOverhead + weights * kFloat * kCopiesOfWeights + rows_ * (evaluates_ ? 21 : 9),
               kOverhead + vertices * (vertex_arrays * 4 + 0.25) +
                   rows_ * (16 + (weighted ? 4 : 0) + (evaluates_ ? 2 : 0) + layers.size() / 8.0) +
                   training * 28};
}

Bytes Estimate::WithFixed(Bytes working, bool shared) const {
  // The table of vertices is gone before the first batch, and the two load in turn.
  const Bytes loading = {vertices * 17 + rows_ * 4, shared ? 0 : vertices * 13};
  if (shared) return Fixed() + (loading.On(true) > working.On(true) ? loading : working);
  return Fixed() + Bytes{std::max(working.worker, loading.worker),
                         std::max(working.sampler, loading.sampler)};
}

Bytes Estimate::OfLayer(const Layer& layer, double destinations, double drawn, double sources,
                        bool loads) const {
  const double lists = kBatchesHeld * (destinations * 16 + drawn * 20 + sources * 12);
  // Loaded rows, a copy of them for a product, a projection and its gradient, and the exchange's
  // three.
  const double copies = (loads ? 1 : 0) + (loads && (heads > 0 || model.projects()) ? 1 : 0) +
                        (model.projects() ? 2 : 0) + (parts_ > 1 ? 3 / parts_ : 0);
  // A relational layer sums, and scores, for each edge type apart.
  const double sums = destinations + std::min(drawn, destinations * relations);
  double floats = sums * layer.summed_width +
                  destinations * (layer.kept_width + 2 * layer.out_width) +
                  sources * (copies * layer.in_width + 2 * heads * std::max(relations, 1.0)) +
                  drawn * 2 * heads;
  if (relations > 0) floats += sums * (layer.out_width + 4 * kBatchesHeld) + drawn * 8;
  if (learned_floats > 0 && loads) floats += sources * layer.in_width;
  return {floats * kFloat + lists, lists};
}

// One batch, in which no edge is listed by source.
Bytes Estimate::OfEvaluation(const Layer& layer, double destinations, double in_edges,
                             double sources) const {
  const double lists = in_edges * 8 + destinations * 20;
  const double values = OfLayer(layer, destinations, 0, sources, &layer == &layers.back()).worker +
                        in_edges * heads * kFloat;
  return {values + lists, lists};
}

Bytes Estimate::Training(int64_t pieces) const {
  Bytes total;
  if (!trains_) return total;
  double destinations = std::ceil(targets_ / pieces);
  for (const Layer& layer : layers) {
    const double drawn = layer.fanout < 0 ? edges : std::min(edges, destinations * layer.fanout);
    const double sources = std::min(vertices, destinations + drawn);
    total = total +
            OfLayer(layer, destinations, drawn + destinations, sources, &layer == &layers.back());
    destinations = sources;
  }
  return total;
}

}  // namespace cleave
