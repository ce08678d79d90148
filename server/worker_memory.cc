#include "server/worker_memory.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/layout_choice.h"
#include "common/status.h"

namespace cleave {
namespace {

// The rest is for libraries, other processes, and what the estimates leave out.
constexpr double kUsableShare = 0.8;

bool OnCpu(const v1::Daemon& daemon) { return daemon.gpu_uuid().empty(); }

std::string PlaceOf(const v1::Daemon& daemon) {
  const std::string& address = daemon.address();
  return OnCpu(daemon) ? address.substr(0, address.rfind(':')) : daemon.gpu_uuid();
}

// The workers, and the CPU samplers of CPU workers that do not host them.
std::vector<v1::Daemon> Processes(const AttemptPlan& plan) {
  std::vector<v1::Daemon> processes = plan.workers;
  for (size_t rank = 0; rank < std::min(plan.samplers.size(), plan.workers.size()); ++rank) {
    const v1::Daemon& sampler = plan.samplers[rank];
    const v1::Daemon& worker = plan.workers[rank];
    if (OnCpu(worker) && OnCpu(sampler) && sampler.memory_bytes() > 0 &&
        sampler.instance() != worker.instance()) {
      processes.push_back(sampler);
    }
  }
  return processes;
}

int64_t BytesIfWhole(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const bool has_layout = PartCount(config) > 1 || config.parallel().order() != kNativeOrder;
  return std::max(BytesWithoutBudget(config, dataset),
                  has_layout ? LayoutBytes(config, dataset) : 0);
}

}  // namespace

int64_t UsableBytes(const v1::Daemon& daemon) {
  return static_cast<int64_t>(static_cast<double>(daemon.memory_bytes()) * kUsableShare);
}

int64_t MemoryOfEach(const AttemptPlan& plan) {
  const std::vector<v1::Daemon> processes = Processes(plan);
  std::map<std::string, int> sharing;
  for (const v1::Daemon& daemon : processes) ++sharing[PlaceOf(daemon)];
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const v1::Daemon& daemon : processes) {
    least = std::min(least, UsableBytes(daemon) / sharing[PlaceOf(daemon)]);
  }
  return least;
}

absl::Status LimitToWorkers(AttemptPlan& plan, const v1::Dataset& dataset) {
  const Budget room = plan.Room();
  if (MemoryBudget(plan.config) > 0 || room.bytes == 0 ||
      !std::ranges::all_of(plan.workers, OnCpu) ||
      BytesIfWhole(plan.config, dataset) <= room.bytes) {
    return absl::OkStatus();
  }
  if (const int64_t least = LeastBudget(plan.config, dataset, room.shared); least > room.bytes) {
    return BadInput("this job needs an estimated ", FormatByteSize(least),
                    " of memory on each worker, even when paged, and a worker has ",
                    FormatByteSize(room.bytes), " to give; add memory, or ",
                    ExplainSize(plan.config, dataset));
  }
  plan.config.mutable_resources()->set_memory(FormatByteSize(room.bytes));
  return absl::OkStatus();
}

HostClaims ClaimsOf(const AttemptPlan& plan, const v1::Dataset& dataset) {
  const int64_t each = std::min(plan.Room().bytes, BytesIfWhole(plan.config, dataset));
  HostClaims claims;
  for (const v1::Daemon& daemon : Processes(plan)) {
    if (!OnCpu(daemon) || daemon.memory_bytes() == 0) continue;
    HostClaim& claim = claims[PlaceOf(daemon)];
    claim.bytes += std::min(each, UsableBytes(daemon));
    claim.usable = std::max(claim.usable, UsableBytes(daemon));
  }
  return claims;
}

}  // namespace cleave
