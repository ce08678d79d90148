#include "common/job/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/graph/limits.h"
#include "common/job/byte_size.h"
#include "common/job/memory_estimate.h"
#include "common/job/task_config.h"
#include "common/status.h"

namespace cleave {
namespace {

int64_t Whole(double bytes) { return static_cast<int64_t>(std::clamp(bytes, 0.0, 0x1p62)); }

absl::Status Refusal(const v1::JobConfig& config, const v1::Dataset& dataset, Budget budget) {
  return BadInput(
      "resources.memory is ", FormatByteSize(budget.bytes), ", but this job needs an estimated ",
      FormatByteSize(LeastBudget(config, dataset, /*shared=*/true)), ", or ",
      FormatByteSize(LeastBudget(config, dataset, /*shared=*/false)),
      " with samplers in processes of their own; raise it, or ", ExplainSize(config, dataset));
}

// Gives the graph what `used` leaves.
v1::MemoryPlan PlanGraph(Bytes graph, Bytes used, Budget budget) {
  const auto bytes = static_cast<double>(budget.bytes);
  const Bytes room = budget.shared
                         ? graph * ((bytes - used.On(true)) / std::max(graph.On(true), 1.0))
                         : Bytes{bytes - used.worker, bytes - used.sampler};
  v1::MemoryPlan plan;
  plan.set_micro_batches(1);
  plan.set_feature_bytes(Whole(room.worker));
  plan.set_topology_bytes(Whole(room.sampler));
  return plan;
}

}  // namespace

absl::StatusOr<v1::MemoryPlan> PlanMemory(const v1::JobConfig& config, const v1::Dataset& dataset,
                                          Budget budget) {
  const Estimate estimate(config, dataset, budget.skew);
  const auto bytes = static_cast<double>(budget.bytes);
  const Bytes graph = estimate.Graph();
  const auto chunk_size = [&](int64_t pieces) {
    const bool needless =
        (estimate.Rest(pieces, 0, budget.shared) + graph).On(budget.shared) <= bytes ||
        estimate.Rest(pieces, 0, budget.shared).On(budget.shared) <=
            estimate.Rest(pieces, estimate.SweepSize(pieces), budget.shared).On(budget.shared);
    return needless ? 0 : estimate.SweepSize(pieces);
  };
  const auto rest = [&](int64_t pieces) {
    return estimate.Rest(pieces, chunk_size(pieces), budget.shared);
  };
  const Bytes least = rest(estimate.most_pieces());
  if (least.On(budget.shared) > bytes) return Refusal(config, dataset, budget);

  // The graph is promised up to half of what is spare, and then gets what the pieces leave.
  const double spare = bytes - (budget.shared ? least.On(true) : least.worker);
  const Bytes promised = {std::min(spare / 2, budget.shared ? graph.On(true) : graph.worker), 0};
  const int64_t pieces = *std::ranges::partition_point(
      std::views::iota(int64_t{1}, estimate.most_pieces()),
      [&](int64_t count) { return (rest(count) + promised).On(budget.shared) > bytes; });
  double sweep = chunk_size(pieces);
  double activations = 0;
  if (config.has_infer() && sweep > 0) {
    // Without batches to serve, a sweep takes longer runs, and keeps the rows that it reads most.
    const double left = bytes - least.On(budget.shared);
    sweep += std::floor(left / 5 / estimate.Sweep(1).On(/*shared=*/true));
    activations = std::min(left / 2, estimate.SweptRows());
  }
  v1::MemoryPlan plan =
      PlanGraph(graph, estimate.Rest(pieces, sweep, budget.shared) + Bytes{activations, 0}, budget);
  plan.set_micro_batches(pieces);
  plan.set_chunk_size(Whole(sweep));
  plan.set_activation_bytes(Whole(activations));
  return plan;
}

int64_t LeastBudget(const v1::JobConfig& config, const v1::Dataset& dataset, bool shared) {
  const Estimate estimate(config, dataset);
  const int64_t pieces = estimate.most_pieces();
  return Whole(
      std::ceil(std::min(estimate.Rest(pieces, estimate.SweepSize(pieces), shared).On(shared),
                         estimate.Rest(pieces, 0, shared).On(shared))));
}

std::string ExplainSize(const v1::JobConfig& config, const v1::Dataset& dataset) {
  // Beyond these, a count is more often a mistake than a wish.
  constexpr int64_t kManyClasses = 10'000;
  constexpr int64_t kManyRelations = 100;
  const JobShape job(config, dataset);
  if (config.has_infer()) return "use more workers";
  if (OutputKind(config) == v1::Classes::KIND_UNSPECIFIED &&
      OutputWidth(config, dataset) >= kManyClasses) {
    return absl::StrCat("check the label, which has ", OutputWidth(config, dataset),
                        " classes; if it is a quantity, set task: node_regression");
  }
  if (job.relations >= kManyRelations) {
    return absl::StrCat("set model.bases or lower model.hidden, since each of ",
                        Whole(job.relations), " relations has weights of its own");
  }
  return PredictsLinks(config)
             ? "lower link.negatives, train.batch_size, sampler.fanouts or model.hidden"
             : "lower sampler.fanouts or model.hidden";
}

int64_t RoomForHalo(const v1::JobConfig& config, const v1::Dataset& dataset,
                    const v1::MemoryPlan& plan, Budget budget) {
  const Bytes graph = Estimate(config, dataset).Graph();
  const double features = std::min<double>(graph.worker, plan.feature_bytes());
  const double edges = budget.shared ? std::min<double>(graph.sampler, plan.topology_bytes()) : 0;
  return Whole(static_cast<double>(budget.bytes) - features - edges);
}

int64_t HaloBytes(const v1::JobConfig& config, const v1::Dataset& dataset, const v1::Halo& halo) {
  return Whole(Estimate(config, dataset).RestAround(halo, /*shared=*/true).On(true));
}

absl::StatusOr<v1::MemoryPlan> PlanHaloMemory(const v1::JobConfig& config,
                                              const v1::Dataset& dataset,
                                              std::span<const v1::Halo> halos, Budget budget) {
  // Buffers only grow, so each ring counts at its largest.
  v1::Halo most = halos.front();
  for (const v1::Halo& halo : halos) {
    for (int hop = 0; hop < halo.vertices_size(); ++hop) {
      most.set_vertices(hop, std::max(most.vertices(hop), halo.vertices(hop)));
      if (hop < halo.edges_size()) most.set_edges(hop, std::max(most.edges(hop), halo.edges(hop)));
    }
  }
  const Estimate estimate(config, dataset);
  const Bytes used = estimate.RestAround(most, budget.shared);
  if (used.On(budget.shared) <= budget.bytes) return PlanGraph(estimate.Graph(), used, budget);
  return BadInput("the largest halo needs an estimated ",
                  FormatByteSize(Whole(used.On(budget.shared))), ", and a worker has ",
                  FormatByteSize(budget.bytes));
}

v1::MemoryPlan PlanWithoutEstimate(const v1::JobConfig& config, const v1::Dataset& dataset,
                                   int64_t bytes) {
  v1::MemoryPlan plan;
  plan.set_micro_batches(1);
  plan.set_feature_bytes(bytes / 4);
  plan.set_topology_bytes(bytes / 4);
  plan.set_chunk_size(Estimate(config, dataset).evaluates() ? 1 << 16 : 0);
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
  if (plan.micro_batches() > 1)
    measures.push_back(absl::StrCat("each batch is computed in ", plan.micro_batches(), " pieces"));
  if (plan.chunk_size() > 0) measures.emplace_back("evaluation goes a layer at a time");
  return absl::StrJoin(measures, "; ");
}

}  // namespace cleave
