#include "common/job/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/graph/limits.h"
#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/job_shape.h"
#include "common/job/layout_choice.h"
#include "common/rpc/status.h"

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
// A partitioner may give a part this much more than its share of the vertices.
constexpr double kImbalance = 1.05;
// Smaller runs of a sweep would spend their time on handing over.
constexpr double kLeastSweepBytes = 6 * kMebibyte;

struct Bytes {
  Bytes operator+(Bytes more) const { return {worker + more.worker, sampler + more.sampler}; }
  Bytes operator*(double times) const { return {worker * times, sampler * times}; }
  double On(bool shared) const { return shared ? worker + sampler : std::max(worker, sampler); }

  double worker = 0;
  double sampler = 0;
};

int64_t Whole(double bytes) { return static_cast<int64_t>(std::clamp(bytes, 0.0, 0x1p62)); }

bool Predicts(const v1::JobConfig& config) {
  return config.eval().every() > 0 || config.parallel().repartition() > 0;
}

class Estimate : JobShape {
 public:
  Estimate(const v1::JobConfig& config, const v1::Dataset& dataset)
      : JobShape(config, dataset),
        parts_(PartCount(config)),
        targets_(std::ceil(batch * parts_ / config.parallel().workers())),
        rows_(config.parallel().balance() == "edges"
                  ? vertices
                  : std::min(vertices, vertices * kImbalance / parts_)),
        evaluates_(Predicts(config)),
        permutes_(parts_ > 1 || config.parallel().order() != kNativeOrder) {}

  int64_t most_pieces() const { return Whole(targets_); }

  // The part's features and edges.
  Bytes Graph() const {
    return {rows_ * feature_bytes, edges * rows_ / vertices * (weighted ? 8 : 4)};
  }

  // Sweeps take about a quarter of what the pieces do.
  double SweepSize(int64_t pieces) const {
    return evaluates_ ? std::ceil(std::max(kLeastSweepBytes, Training(pieces).worker / 4) /
                                  Sweep(1).worker)
                      : 0;
  }

  // A second copy of the input rows, and for each batch its source numbers, its three places in the
  // ring and the builder's sorts.
  double OfGroup(int group) const {
    double inputs = targets_;
    for (const Layer& layer : layers) inputs *= 1 + (layer.fanout < 0 ? vertices : layer.fanout);
    return std::min(inputs, vertices) * layers.back().in_width * kFloat +
           group * (vertices * 8 + 2 * Training(1).sampler);
  }

  // All but the graph. A `sweep` of 0 evaluates in one batch.
  Bytes Rest(int64_t pieces, double sweep, bool shared) const {
    Bytes working = Training(pieces);
    if (evaluates_) working = working + (sweep > 0 ? Sweep(sweep) : WholeEvaluation());
    // The table of vertices is gone before the first batch, and the two load in turn.
    const Bytes loading = {vertices * 17 + rows_ * 4, shared ? 0 : vertices * 13};
    if (shared) return Fixed() + (loading.On(true) > working.On(true) ? loading : working);
    return Fixed() + Bytes{std::max(working.worker, loading.worker),
                           std::max(working.sampler, loading.sampler)};
  }

 private:
  Bytes Fixed() const {
    double weights = 0;
    for (const Layer& layer : layers) weights += layer.weights;
    // Each builder's source numbers, then positions and degrees where they are needed.
    const double vertex_arrays =
        (evaluates_ ? 2 : 1) + (permutes_ ? 1 : 0) + (WeighsByDegree(model) ? 1 : 0);
    return {kOverhead + weights * kFloat * kCopiesOfWeights + rows_ * 9,
            kOverhead + vertices * (vertex_arrays * 4 + 0.25) +
                rows_ * (16 + (weighted ? 4 : 0) + layers.size() / 8.0) + training * 28};
  }

  Bytes OfLayer(const Layer& layer, double destinations, double drawn, double sources,
                bool loads) const {
    const double lists = kBatchesHeld * (destinations * 16 + drawn * 20 + sources * 12);
    // Loaded rows, attention's copy of them, and the exchange's three.
    const double copies =
        (loads ? 1 : 0) + (loads && heads > 0 ? 1 : 0) + (parts_ > 1 ? 3 / parts_ : 0);
    const double floats = destinations * (layer.summed_width + 2 * layer.out_width) +
                          sources * (copies * layer.in_width + 2 * heads) + drawn * 2 * heads;
    return {floats * kFloat + lists, lists};
  }

  Bytes Training(int64_t pieces) const {
    Bytes total;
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

  Bytes Sweep(double size) const {
    Bytes total;
    for (const Layer& layer : layers)
      total = total + OfLayer(layer, size / 2, size / 2, size, true);
    return total;
  }

  Bytes WholeEvaluation() const {
    Bytes total;
    for (const Layer& layer : layers) {
      // One batch, in which no edge is listed by source.
      const double lists = (edges * 8 + vertices * 20) * rows_ / vertices;
      const double floats = OfLayer(layer, rows_, 0, vertices, &layer == &layers.back()).worker +
                            edges * rows_ / vertices * heads * kFloat;
      total = total + Bytes{floats + lists, lists};
    }
    return total;
  }

  const double parts_;
  const double targets_;  // Of a replica's batch.
  const double rows_;
  const bool evaluates_;
  const bool permutes_;
};

absl::Status Refusal(const Estimate& estimate, Budget budget) {
  const int64_t pieces = estimate.most_pieces();
  const auto least = [&](bool shared) {
    return FormatByteSize(
        Whole(std::min(estimate.Rest(pieces, estimate.SweepSize(pieces), shared).On(shared),
                       estimate.Rest(pieces, 0, shared).On(shared))));
  };
  return BadInput("resources.memory is ", FormatByteSize(budget.bytes),
                  ", but this job needs an estimated ", least(true), ", or ", least(false),
                  " with samplers in processes of their own; raise it, or lower sampler.fanouts or "
                  "model.hidden");
}

}  // namespace

absl::StatusOr<v1::MemoryPlan> PlanMemory(const v1::JobConfig& config, const v1::Dataset& dataset,
                                          Budget budget) {
  const Estimate estimate(config, dataset);
  const auto bytes = static_cast<double>(budget.bytes);
  const Bytes graph = estimate.Graph();
  const auto sweep_size = [&](int64_t pieces) {
    const bool needless =
        (estimate.Rest(pieces, 0, budget.shared) + graph).On(budget.shared) <= bytes ||
        estimate.Rest(pieces, 0, budget.shared).On(budget.shared) <=
            estimate.Rest(pieces, estimate.SweepSize(pieces), budget.shared).On(budget.shared);
    return needless ? 0 : estimate.SweepSize(pieces);
  };
  const auto rest = [&](int64_t pieces) {
    return estimate.Rest(pieces, sweep_size(pieces), budget.shared);
  };
  const Bytes least = rest(estimate.most_pieces());
  if (least.On(budget.shared) > bytes) return Refusal(estimate, budget);

  // The graph is promised up to half of what is spare, and then gets what the pieces leave.
  const double spare = bytes - (budget.shared ? least.On(true) : least.worker);
  const Bytes promised = {std::min(spare / 2, budget.shared ? graph.On(true) : graph.worker), 0};
  const int64_t pieces = *std::ranges::partition_point(
      std::views::iota(int64_t{1}, estimate.most_pieces()),
      [&](int64_t count) { return (rest(count) + promised).On(budget.shared) > bytes; });
  const Bytes used = rest(pieces);
  const Bytes room = budget.shared ? graph * ((bytes - used.On(true)) / graph.On(true))
                                   : Bytes{bytes - used.worker, bytes - used.sampler};
  v1::MemoryPlan plan;
  plan.set_pieces(pieces);
  plan.set_sweep_size(Whole(sweep_size(pieces)));
  plan.set_feature_bytes(Whole(room.worker));
  plan.set_topology_bytes(Whole(room.sampler));
  return plan;
}

v1::MemoryPlan PlanWithoutEstimate(const v1::JobConfig& config, int64_t bytes) {
  v1::MemoryPlan plan;
  plan.set_pieces(1);
  plan.set_feature_bytes(bytes / 4);
  plan.set_topology_bytes(bytes / 4);
  plan.set_sweep_size(Predicts(config) ? 1 << 16 : 0);
  return plan;
}

int GroupWithin(const v1::JobConfig& config, const v1::Dataset& dataset, int64_t bytes) {
  const Estimate estimate(config, dataset);
  int group = kMaxGroup;
  while (group > 0 && estimate.OfGroup(group) > bytes) --group;
  return group;
}

int64_t BytesWithoutBudget(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const Estimate estimate(config, dataset);
  return Whole((estimate.Rest(1, 0, /*shared=*/true) + estimate.Graph()).On(true));
}

std::string DescribePlan(const v1::JobConfig& config, const v1::Dataset& dataset,
                         const v1::MemoryPlan& plan) {
  const Bytes graph = Estimate(config, dataset).Graph();
  std::vector<std::string> measures;
  const auto note_paging = [&](double room, double size, const char* what) {
    if (room >= size) return;
    measures.push_back(
        absl::StrCat(std::ceil(100 * (1 - room / size)), "% of the ", what, " are paged"));
  };
  note_paging(plan.feature_bytes(), graph.worker, "features");
  note_paging(plan.topology_bytes(), graph.sampler, "edges");
  if (plan.pieces() > 1)
    measures.push_back(absl::StrCat("each batch is computed in ", plan.pieces(), " pieces"));
  if (plan.sweep_size() > 0) measures.emplace_back("evaluation goes a layer at a time");
  return absl::StrJoin(measures, "; ");
}

}  // namespace cleave
