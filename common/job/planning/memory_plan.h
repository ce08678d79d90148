#pragma once

// Divides a memory budget between the needs of a worker and its sampler. A job that does not fit
// whole has three ways out: it pages features and edges, computes each batch in micro-batches, and
// evaluates by chunked layer-wise inference. memory_estimate.h supplies the sizes.

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "cleave/v1/sampler.pb.h"
#include "common/job/job_plan.h"

namespace cleave {

// The largest worker's share of the graph, and the largest replica's of a batch, over an even one.
struct Skew {
  double part = 1;
  double replica = 1;
};

// The memory of a worker and its sampler.
struct Budget {
  int64_t bytes;
  // Whether the two are in one process or on one GPU. Otherwise each has the bytes to itself.
  bool shared;
  Skew skew = {};
};

// INVALID_ARGUMENT gives the least budget that would do.
absl::StatusOr<v1::MemoryPlan> PlanMemory(const JobPlan& job, Budget budget);

// The least budget that PlanMemory accepts.
int64_t LeastBudget(const JobPlan& job, bool shared);

// For people: the sizes that make the job large, and the keys that would make it smaller.
std::string ExplainSize(const JobPlan& job);

// A halo is all that some vertices' outputs depend on: their neighbourhood, a hop for each layer.
// These give what `plan` leaves of the budget for a prediction's halo, and what one takes of that.
int64_t BudgetForHalo(const JobPlan& job, const v1::MemoryPlan& plan, Budget budget);
int64_t HaloBytes(const JobPlan& job, const v1::Halo& halo);

// For inference by these halos, with the graph in one part. INVALID_ARGUMENT if one does not fit.
absl::StatusOr<v1::MemoryPlan> PlanHaloMemory(const JobPlan& job, std::span<const v1::Halo> halos,
                                              Budget budget);

// For a job that PlanMemory refuses but that may still fit, since estimates are upper bounds. It
// pages the graph, evaluates in chunks, and leaves half the bytes to its batches.
v1::MemoryPlan PlanWithoutEstimate(const JobPlan& job, int64_t bytes);

// The largest Assignment.group that takes at most `bytes` beyond what a plan counts. May be 0.
int GroupWithin(const JobPlan& job, int64_t bytes);

// What a worker and its sampler take together if they use none of the three ways out.
int64_t BytesWithoutBudget(const JobPlan& job);

// For people: which of the ways out `plan` takes. Empty if none.
std::string DescribePlan(const JobPlan& job, const v1::MemoryPlan& plan);

}  // namespace cleave
