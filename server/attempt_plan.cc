#include "server/attempt_plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/layout_choice.h"
#include "common/job/memory_plan.h"
#include "common/job/mode_choice.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

// NCCL refuses two ranks on one GPU.
bool EachHasItsOwnGpu(const std::vector<v1::Daemon>& workers) {
  std::set<std::string> gpus;
  for (const v1::Daemon& worker : workers) gpus.insert(worker.gpu_uuid());
  return gpus.size() == workers.size() && !gpus.contains("");
}

bool AllOnGpus(const std::vector<v1::Daemon>& daemons) {
  return std::ranges::none_of(daemons, &std::string::empty, &v1::Daemon::gpu_uuid);
}

// The least that a worker can count on, of a GPU or a host that it may share with others.
int64_t MemoryOfEach(const std::vector<v1::Daemon>& workers) {
  // The rest is for libraries, other processes, and what the estimates leave out.
  constexpr double kUsable = 0.8;
  const auto place = [](const v1::Daemon& worker) {
    const std::string& address = worker.address();
    return worker.gpu_uuid().empty() ? address.substr(0, address.rfind(':')) : worker.gpu_uuid();
  };
  std::map<std::string, int> sharing;
  for (const v1::Daemon& worker : workers) ++sharing[place(worker)];
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const v1::Daemon& worker : workers) {
    least = std::min(
        least, static_cast<int64_t>(worker.memory_bytes() * kUsable / sharing[place(worker)]));
  }
  return least;
}

bool AnyPairSharesMemory(const AttemptPlan& plan) {
  return !std::ranges::equal(
      plan.workers, plan.samplers, [](const auto& worker, const auto& sampler) {
        return worker.instance() != sampler.instance() &&
               (worker.gpu_uuid().empty() || worker.gpu_uuid() != sampler.gpu_uuid());
      });
}

void SettleLayout(v1::Assignment& assignment) {
  v1::JobConfig& config = *assignment.mutable_config();
  for (const std::string& decision : FitLayoutToBudget(config, assignment.dataset())) {
    assignment.add_decisions(decision);
  }
  *assignment.mutable_layout() = LayoutKeyOf(config, assignment.dataset());
}

// The step after which the job should consider moving, or 0.
int64_t PauseStep(const v1::JobConfig& config, v1::Assignment& assignment) {
  const v1::Dataset& dataset = assignment.dataset();
  if (config.parallel().repartition() == 0) return 0;
  const int64_t step = config.parallel().repartition() * StepsPerEpoch(config, dataset);
  if (PartCount(config) == 1 || step >= TotalSteps(config, dataset)) {
    assignment.add_decisions(PartCount(config) == 1 ? "no repartitioning: the graph is in one part"
                                                    : "no repartitioning: the job ends first");
    return 0;
  }
  // The old part is still loaded meanwhile.
  const int64_t bytes =
      BytesWithoutBudget(config, dataset) + LayoutBytes(WithEmbedPart(config), dataset);
  if (MemoryBudget(config) == 0 || bytes <= MemoryBudget(config)) return step;
  assignment.add_decisions("no repartitioning: it may take " + FormatByteSize(bytes));
  return 0;
}

void ChooseLayout(const AttemptPlan& plan, v1::Assignment& assignment) {
  v1::JobConfig& config = *assignment.mutable_config();
  if (plan.repartition) {
    assignment.add_decisions(plan.repartition->decision());
  } else {
    assignment.set_pause_step(PauseStep(config, assignment));
  }
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  const int moved_parts = plan.repartition ? plan.repartition->parts() : 0;
  if (moved_parts == PartCount(config)) {
    parallel = WithEmbedPart(config).parallel();
    NameAfter(plan.attempt.job_id(), config);
  } else if (moved_parts > 0) {
    // It will not move again, so a cheap layout would be for good.
    parallel.set_partitioner(kDefaultPartitioner);
    assignment.add_decisions(absl::StrCat(kDefaultPartitioner,
                                          " partitioner: the layout that the job moved to has ",
                                          moved_parts, " parts"));
  }
  if (parallel.partitioner() == kEmbedPart) parallel.set_partitioner("hash");
  if (parallel.order() == kEmbedPart) parallel.set_order(kNativeOrder);
  SettleLayout(assignment);
}

// Settles what the job left open, or what its memory rules out, and says why.
absl::Status Decide(const AttemptPlan& plan, v1::Assignment& assignment) {
  v1::JobConfig& config = *assignment.mutable_config();
  const v1::Dataset& dataset = assignment.dataset();
  const int64_t budget = MemoryBudget(config);
  const int64_t memory = budget > 0 ? budget : MemoryOfEach(plan.workers);
  if (config.parallel().mode() == "auto") {
    v1::JobConfig fitted = config;
    FitLayoutToBudget(fitted, dataset);
    const auto [mode, reason] = ChooseMode(fitted, dataset, {memory, AllOnGpus(plan.workers)});
    config.mutable_parallel()->set_mode(mode);
    assignment.add_decisions(absl::StrCat(mode, " mode: ", reason));
  }
  ChooseLayout(plan, assignment);

  const Budget room{memory, AnyPairSharesMemory(plan)};
  if (budget > 0) {
    CLEAVE_ASSIGN_OR_RETURN(*assignment.mutable_memory(), PlanMemory(config, dataset, room));
  } else if (AllOnGpus(plan.workers) && AllOnGpus(plan.samplers) && memory > 0) {
    // The estimate is an upper bound, so a job that did not ask to be held to it may still try.
    const absl::StatusOr<v1::MemoryPlan> fitted = PlanMemory(config, dataset, room);
    *assignment.mutable_memory() = fitted.value_or(PlanWithoutEstimate(config, memory));
    // From half of the memory that the plan leaves alone.
    if (fitted.ok() && fitted->pieces() == 1)
      assignment.set_group(GroupWithin(config, dataset, memory / 8));
  } else {
    return absl::OkStatus();
  }
  const std::string measures = DescribePlan(config, dataset, assignment.memory());
  if (!measures.empty())
    assignment.add_decisions(absl::StrCat("to fit ", FormatByteSize(memory), ": ", measures));
  return absl::OkStatus();
}

}  // namespace

v1::Peer ToPeer(const v1::Daemon& daemon) {
  v1::Peer peer;
  peer.set_name(daemon.name());
  peer.set_address(daemon.address());
  return peer;
}

void ReplaceStoredLayout(v1::Assignment& assignment) {
  v1::ParallelConfig& parallel = *assignment.mutable_config()->mutable_parallel();
  const std::string missing =
      absl::StrCat("no layout of ", assignment.layout().parts(), " parts is stored as ",
                   parallel.partitioner(), " in order ", parallel.order());
  if (NamesStoredLayout(parallel.partitioner())) parallel.set_partitioner(kDefaultPartitioner);
  if (NamesStoredLayout(parallel.order())) parallel.set_order(kNativeOrder);
  assignment.add_decisions(
      absl::StrCat(parallel.partitioner(), " in order ", parallel.order(), ": ", missing));
  SettleLayout(assignment);
}

bool AttemptPlan::Uses(const std::string& instance) const {
  const auto matches = [&](const v1::Daemon& daemon) { return daemon.instance() == instance; };
  return matches(store) || std::ranges::any_of(workers, matches) ||
         std::ranges::any_of(samplers, matches);
}

absl::StatusOr<v1::Assignment> AttemptPlan::SharedAssignment(const v1::Dataset& dataset) const {
  v1::Assignment assignment;
  *assignment.mutable_attempt() = attempt;
  *assignment.mutable_config() = config;
  *assignment.mutable_dataset() = dataset;
  *assignment.mutable_store() = ToPeer(store);
  for (const v1::Daemon& sampler : samplers) *assignment.add_samplers() = ToPeer(sampler);
  for (const v1::Daemon& worker : workers) *assignment.add_workers() = ToPeer(worker);
  assignment.set_recoveries(recoveries);
  assignment.set_use_nccl(EachHasItsOwnGpu(workers));
  CLEAVE_RETURN_IF_ERROR(Decide(*this, assignment));
  return assignment;
}

}  // namespace cleave
