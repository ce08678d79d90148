#include "server/worker_memory.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/planning/layout_choice.h"
#include "common/status.h"
#include "server/daemon_device.h"

namespace cleave {
namespace {

// The rest is for libraries, other processes, and what the estimates leave out.
constexpr double kUsableShare = 0.8;

// The workers, and the CPU samplers of CPU workers that do not host them.
std::vector<v1::Daemon> Processes(const AttemptPlan& plan) {
  std::vector<v1::Daemon> processes = plan.workers;
  for (size_t rank = 0; rank < std::min(plan.samplers.size(), plan.workers.size()); ++rank) {
    const v1::Daemon& sampler = plan.samplers[rank];
    const v1::Daemon& worker = plan.workers[rank];
    if (RunsOnHost(worker) && RunsOnHost(sampler) && sampler.memory_bytes() > 0 &&
        sampler.instance() != worker.instance()) {
      processes.push_back(sampler);
    }
  }
  return processes;
}

// The most that a daemon holds if nothing is paged, while it trains or computes the layout.
int64_t BytesIfWhole(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const JobPlan job = CompileJob(config, dataset);
  const bool has_layout = job.parallel.parts > 1 || job.parallel.reorders;
  return std::max(BytesWithoutBudget(job), has_layout ? LayoutBytes(config, dataset) : 0);
}

}  // namespace

int64_t UsableBytes(const v1::Daemon& daemon) {
  return static_cast<int64_t>(static_cast<double>(daemon.memory_bytes()) * kUsableShare);
}

int64_t MemoryOfEach(const AttemptPlan& plan) {
  const std::vector<v1::Daemon> processes = Processes(plan);
  std::map<std::string, int> sharing;
  for (const v1::Daemon& daemon : processes) ++sharing[MemoryPoolOf(daemon)];
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const v1::Daemon& daemon : processes) {
    least = std::min(least, UsableBytes(daemon) / sharing[MemoryPoolOf(daemon)]);
  }
  return least;
}

absl::StatusOr<v1::JobConfig> LimitToWorkers(const AttemptPlan& plan, const v1::Dataset& dataset) {
  const Budget budget = plan.PairBudget();
  if (MemoryBudget(plan.config) > 0 || budget.bytes == 0 || !AllOnHosts(plan.workers) ||
      BytesIfWhole(plan.config, dataset) <= budget.bytes) {
    return plan.config;
  }
  const JobPlan job = CompileJob(plan.config, dataset);
  if (const int64_t least = LeastBudget(job, budget.shared); least > budget.bytes) {
    return BadInput("this job needs an estimated ", FormatByteSize(least),
                    " of memory on each worker, even when paged, and a worker has ",
                    FormatByteSize(budget.bytes), " to give; add memory, or ", ExplainSize(job));
  }
  v1::JobConfig limited = plan.config;
  limited.mutable_resources()->set_memory(FormatByteSize(budget.bytes));
  return limited;
}

HostClaims ClaimsOf(const AttemptPlan& plan, const v1::Dataset& dataset) {
  const int64_t each = std::min(plan.PairBudget().bytes, BytesIfWhole(plan.config, dataset));
  HostClaims claims;
  for (const v1::Daemon& daemon : Processes(plan)) {
    if (!RunsOnHost(daemon) || daemon.memory_bytes() == 0) continue;
    HostClaim& claim = claims[MemoryPoolOf(daemon)];
    claim.bytes += std::min(each, UsableBytes(daemon));
    claim.usable = std::max(claim.usable, UsableBytes(daemon));
  }
  return claims;
}

}  // namespace cleave
