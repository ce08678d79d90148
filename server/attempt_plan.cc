#include "server/attempt_plan.h"

#include <algorithm>
#include <set>

#include "common/job/job_config.h"

namespace cleave {
namespace {

v1::Peer ToPeer(const v1::Daemon& daemon) {
  v1::Peer peer;
  peer.set_name(daemon.name());
  peer.set_address(daemon.address());
  return peer;
}

// NCCL refuses two ranks on one GPU.
bool EachHasItsOwnGpu(const std::vector<v1::Daemon>& workers) {
  std::set<std::string> gpus;
  for (const v1::Daemon& worker : workers) gpus.insert(worker.gpu_uuid());
  return gpus.size() == workers.size() && !gpus.contains("");
}

}  // namespace

bool AttemptPlan::Uses(const std::string& instance) const {
  const auto matches = [&](const v1::Daemon& daemon) { return daemon.instance() == instance; };
  return matches(store) || std::ranges::any_of(workers, matches) ||
         std::ranges::any_of(samplers, matches);
}

v1::Assignment AttemptPlan::SharedAssignment(const v1::Dataset& dataset) const {
  v1::Assignment assignment;
  *assignment.mutable_attempt() = attempt;
  *assignment.mutable_config() = config;
  *assignment.mutable_dataset() = dataset;
  v1::LayoutKey& layout = *assignment.mutable_layout();
  *layout.mutable_dataset() = config.dataset();
  layout.set_method(config.parallel().partitioner());
  layout.set_parts(PartCount(config));
  *assignment.mutable_store() = ToPeer(store);
  for (const v1::Daemon& sampler : samplers) *assignment.add_samplers() = ToPeer(sampler);
  for (const v1::Daemon& worker : workers) *assignment.add_workers() = ToPeer(worker);
  assignment.set_recoveries(recoveries);
  assignment.set_use_nccl(EachHasItsOwnGpu(workers));
  return assignment;
}

}  // namespace cleave
