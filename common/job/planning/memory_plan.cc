#include "common/job/planning/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/graph/limits.h"
#include "common/job/byte_size.h"
#include "common/job/planning/memory_estimate.h"
#include "common/model/column_slices.h"
#include "common/status.h"

namespace cleave {
namespace {

int64_t WholeBytes(double bytes) {
  return static_cast<int64_t>(std::clamp(bytes, 0.0, kMostCountedBytes));
}

absl::Status BudgetRefusal(const JobPlan& job, Budget budget) {
  return BadInput("resources.memory is ", FormatByteSize(budget.bytes),
                  ", but this job needs an estimated ",
                  FormatByteSize(LeastBudget(job, /*shared=*/true)), ", or ",
                  FormatByteSize(LeastBudget(job, /*shared=*/false)),
                  " with samplers in processes of their own; raise it, or ", ExplainSize(job));
}

// Gives what can be paged all that `used` leaves. The features and the topology come first.
v1::MemoryPlan PlanGraph(const PageableBytes& pageable, PairBytes used, Budget budget) {
  const auto bytes = static_cast<double>(budget.bytes);
  const PairBytes graph = pageable.Total();
  const PairBytes left = budget.shared
                             ? graph * ((bytes - used.Peak(true)) / std::max(graph.Peak(true), 1.0))
                             : PairBytes{bytes - used.worker, bytes - used.sampler};
  const double state = std::clamp(left.worker - pageable.features, 0.0, pageable.embedding_state);
  const double edges = std::clamp(left.sampler - pageable.topology, 0.0, pageable.training_edges);
  const bool pages_outputs = pageable.link_outputs > 0 && left.worker < graph.worker;
  v1::MemoryPlan plan;
  plan.set_micro_batches(1);
  plan.set_feature_bytes(
      WholeBytes(left.worker - state - (pages_outputs ? 0 : pageable.link_outputs)));
  plan.set_embedding_state_bytes(WholeBytes(std::ceil(state)));
  plan.set_pages_link_outputs(pages_outputs);
  plan.set_topology_bytes(WholeBytes(left.sampler - edges));
  plan.set_training_edge_bytes(WholeBytes(std::ceil(edges)));
  return plan;
}

// 0 if evaluating in one batch fits, or takes no more than chunks would.
double ChooseChunkSize(const MemoryEstimate& estimate, int64_t micro_batches, Budget budget) {
  const double size = estimate.ChunkSize(micro_batches);
  const PairBytes unchunked = estimate.Rest(micro_batches, 0, budget.shared);
  const PairBytes chunked = estimate.Rest(micro_batches, size, budget.shared);
  const bool fits =
      (unchunked + estimate.Graph()).Peak(budget.shared) <= static_cast<double>(budget.bytes);
  return fits || unchunked.Peak(budget.shared) <= chunked.Peak(budget.shared) ? 0 : size;
}

}  // namespace

absl::StatusOr<v1::MemoryPlan> PlanMemory(const JobPlan& job, Budget budget) {
  const MemoryEstimate estimate(job, budget.skew);
  const auto bytes = static_cast<double>(budget.bytes);
  const PairBytes graph = estimate.Graph();
  const auto rest = [&](int64_t count) {
    return estimate.Rest(count, ChooseChunkSize(estimate, count, budget), budget.shared);
  };
  const PairBytes least = rest(estimate.most_micro_batches());
  if (least.Peak(budget.shared) > bytes) return BudgetRefusal(job, budget);

  // The graph is promised up to half of what is spare. The job takes the fewest micro-batches that
  // keep that promise, and the graph then gets all that they leave.
  const double spare = bytes - (budget.shared ? least.Peak(true) : least.worker);
  const PairBytes promised = {std::min(spare / 2, budget.shared ? graph.Peak(true) : graph.worker),
                              0};
  const int64_t micro_batches = *std::ranges::partition_point(
      std::views::iota(int64_t{1}, estimate.most_micro_batches()),
      [&](int64_t count) { return (rest(count) + promised).Peak(budget.shared) > bytes; });
  double chunk_size = ChooseChunkSize(estimate, micro_batches, budget);
  double activations = 0;
  if (job.infers() && chunk_size > 0) {
    // With no training batches to serve, a fifth of what is left goes to larger chunks, and up to
    // half to the layers' outputs that are read most. Slices of columns need no cache of features,
    // and so take more.
    constexpr double kShareOfSlices = 0.75;
    const double left = bytes - least.Peak(budget.shared);
    chunk_size += std::floor(left / 5 / estimate.OfChunk(1).Peak(/*shared=*/true));
    activations = AggregatesByColumn(job.model)
                      ? std::min(left * kShareOfSlices, estimate.SlicedActivations())
                      : std::min(left / 2, estimate.ChunkedActivations());
  }
  const PairBytes used = estimate.Rest(micro_batches, chunk_size, budget.shared);
  v1::MemoryPlan plan = PlanGraph(estimate.Pageable(), used + PairBytes{activations, 0}, budget);
  plan.set_micro_batches(micro_batches);
  plan.set_chunk_size(WholeBytes(chunk_size));
  plan.set_activation_bytes(WholeBytes(activations));
  return plan;
}

int64_t LeastBudget(const JobPlan& job, bool shared) {
  const MemoryEstimate estimate(job);
  const int64_t micro_batches = estimate.most_micro_batches();
  return WholeBytes(std::ceil(
      std::min(estimate.Rest(micro_batches, estimate.ChunkSize(micro_batches), shared).Peak(shared),
               estimate.Rest(micro_batches, 0, shared).Peak(shared))));
}

std::string ExplainSize(const JobPlan& job) {
  // Beyond these, a count is more often a mistake than a wish.
  constexpr int64_t kManyClasses = 10'000;
  constexpr int64_t kManyRelations = 100;
  if (job.infers()) return "use more workers";
  if (TraitsOf(job.task).outputs == OutputKind::kClassLogits &&
      job.model.TaskOutputs() >= kManyClasses) {
    return absl::StrCat("check the label, which has ", job.model.TaskOutputs(),
                        " classes; if it is a quantity, set task: ", job.links ? "edge" : "node",
                        "_regression");
  }
  if (job.model.Needs().relational && job.graph.edge_types >= kManyRelations) {
    return absl::StrCat("set model.bases or lower model.hidden, since each of ",
                        job.graph.edge_types, " relations has weights of its own");
  }
  if (job.labels_edges() || job.model.HasBatchNorm()) {
    return "lower train.batch_size, sampler.fanouts or model.hidden";
  }
  return job.links ? "lower link.negatives, train.batch_size, sampler.fanouts or model.hidden"
                   : "lower sampler.fanouts or model.hidden";
}

int64_t BudgetForHalo(const JobPlan& job, const v1::MemoryPlan& plan, Budget budget) {
  const PairBytes graph = MemoryEstimate(job).Graph();
  const double features = std::min<double>(graph.worker, plan.feature_bytes());
  const double edges = budget.shared ? std::min<double>(graph.sampler, plan.topology_bytes()) : 0;
  return WholeBytes(static_cast<double>(budget.bytes) - features - edges);
}

int64_t HaloBytes(const JobPlan& job, const v1::Halo& halo) {
  return WholeBytes(MemoryEstimate(job).RestForHalo(halo, /*shared=*/true).Peak(true));
}

absl::StatusOr<v1::MemoryPlan> PlanHaloMemory(const JobPlan& job, std::span<const v1::Halo> halos,
                                              Budget budget) {
  // Buffers only grow, so each hop counts at its largest over all halos.
  v1::Halo most = halos.front();
  for (const v1::Halo& halo : halos) {
    for (int hop = 0; hop < halo.vertices_size(); ++hop) {
      most.set_vertices(hop, std::max(most.vertices(hop), halo.vertices(hop)));
      if (hop < halo.edges_size()) most.set_edges(hop, std::max(most.edges(hop), halo.edges(hop)));
    }
  }
  const MemoryEstimate estimate(job);
  const PairBytes used = estimate.RestForHalo(most, budget.shared);
  if (used.Peak(budget.shared) <= budget.bytes) return PlanGraph(estimate.Pageable(), used, budget);
  return BadInput("the largest halo needs an estimated ",
                  FormatByteSize(WholeBytes(used.Peak(budget.shared))), ", and a worker has ",
                  FormatByteSize(budget.bytes));
}

v1::MemoryPlan PlanWithoutEstimate(const JobPlan& job, int64_t bytes) {
  constexpr int64_t kModestChunkSize = 1 << 16;
  v1::MemoryPlan plan;
  plan.set_micro_batches(1);
  plan.set_feature_bytes(bytes / 4);
  plan.set_topology_bytes(bytes / 4);
  plan.set_embedding_state_bytes(bytes / 4);
  plan.set_training_edge_bytes(bytes / 4);
  plan.set_chunk_size(MemoryEstimate(job).evaluates() ? kModestChunkSize : 0);
  return plan;
}

int GroupWithin(const JobPlan& job, int64_t bytes) {
  const MemoryEstimate estimate(job);
  // Selective sampling builds one batch at a time, but its workers still queue steps ahead.
  int group = job.sampling.selective() ? 1 : kMaxGroup;
  while (group > 0 && estimate.OfGroup(group) > bytes) --group;
  return group;
}

int64_t BytesWithoutBudget(const JobPlan& job) {
  const MemoryEstimate estimate(job);
  return WholeBytes((estimate.Rest(1, 0, /*shared=*/true) + estimate.Graph()).Peak(true));
}

std::string DescribePlan(const JobPlan& job, const v1::MemoryPlan& plan) {
  const PageableBytes pageable = MemoryEstimate(job).Pageable();
  std::vector<std::string> measures;
  const auto note_paging = [&](double held, double size, const char* what) {
    if (held >= std::floor(size)) return;
    measures.push_back(
        absl::StrCat(std::ceil(100 * (1 - held / size)), "% of the ", what, " are paged"));
  };
  note_paging(plan.feature_bytes(), pageable.features,
              job.model.learns_inputs ? "input rows, with their learned embeddings," : "features");
  note_paging(plan.embedding_state_bytes(), pageable.embedding_state,
              "embeddings' moments and best values");
  if (plan.pages_link_outputs()) measures.emplace_back("an evaluation's outputs are paged");
  note_paging(plan.topology_bytes(), pageable.topology, "edges");
  note_paging(plan.training_edge_bytes(), pageable.training_edges, "training edges");
  if (plan.micro_batches() > 1)
    measures.push_back(absl::StrCat("each batch is computed in ", plan.micro_batches(), " pieces"));
  if (plan.chunk_size() > 0) measures.emplace_back("evaluation goes a layer at a time");
  return absl::StrJoin(measures, "; ");
}

}  // namespace cleave
