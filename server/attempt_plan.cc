#include "server/attempt_plan.h"

#include <algorithm>
#include <set>

#include "common/columns/encoders.h"
#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/layout_choice.h"
#include "common/job/memory_plan.h"
#include "common/job/mode_choice.h"
#include "common/job/model_config.h"
#include "common/job/strategy_choice.h"
#include "common/job/task_config.h"
#include "common/status.h"
#include "server/shares.h"
#include "server/worker_memory.h"

namespace cleave {
namespace {

bool AllOnGpus(const std::vector<v1::Daemon>& daemons) {
  return std::ranges::none_of(daemons, &std::string::empty, &v1::Daemon::gpu_uuid);
}

bool AnyOnGpu(const std::vector<v1::Daemon>& daemons) {
  return !std::ranges::all_of(daemons, &std::string::empty, &v1::Daemon::gpu_uuid);
}

bool AnyPairSharesMemory(const AttemptPlan& plan) {
  return !std::ranges::equal(
      plan.workers, plan.samplers, [](const auto& worker, const auto& sampler) {
        return worker.instance() != sampler.instance() &&
               (worker.gpu_uuid().empty() || worker.gpu_uuid() != sampler.gpu_uuid());
      });
}

// Keeps the layout's slices.
void SettleLayout(v1::Assignment& assignment) {
  v1::JobConfig stored = JobOfLayout(assignment);
  for (const std::string& decision : FitLayoutToBudget(stored, assignment.dataset())) {
    assignment.add_decisions(decision);
  }
  v1::ParallelConfig& parallel = *assignment.mutable_config()->mutable_parallel();
  parallel.set_partitioner(stored.parallel().partitioner());
  parallel.set_order(stored.parallel().order());
  v1::LayoutKey key = LayoutKeyOf(stored, assignment.dataset());
  key.set_parts(PartCount(assignment.config()));
  *key.mutable_slices() = assignment.layout().slices();
  *assignment.mutable_layout() = key;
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

absl::Status ChooseHalos(const AttemptPlan& plan, std::span<const v1::Halo> halos,
                         v1::Assignment& assignment) {
  const v1::Dataset& dataset = assignment.dataset();
  CLEAVE_ASSIGN_OR_RETURN(const StrategyChoice choice,
                          ChooseStrategy(plan.config, dataset, halos, plan.Room()));
  assignment.add_decisions(choice.decision);
  if (!choice.by_halos) return absl::OkStatus();
  *assignment.mutable_halo_parts() =
      LayoutKeyOf(InHaloParts(plan.config, dataset, plan.Room()), dataset);
  *assignment.mutable_config() = OnWholeGraph(plan.config);
  *assignment.mutable_memory() = *choice.by_halos;
  return absl::OkStatus();
}

Skew ApplyShares(const AttemptPlan& plan, v1::Assignment& assignment) {
  assignment.set_reports_effort(!plan.config.has_infer() &&
                                (!plan.speeds.empty() || MayComeToAdapt(plan)));
  // Halos need none, since a faster worker takes more of them.
  if (plan.speeds.empty() || assignment.has_halo_parts()) return {};
  const Division division = Divide(plan.speeds, PartCount(assignment.config()));
  assignment.mutable_layout()->mutable_slices()->Assign(division.slices.begin(),
                                                        division.slices.end());
  assignment.mutable_replica_shares()->Assign(division.replica_shares.begin(),
                                              division.replica_shares.end());
  assignment.add_decisions(DescribeShares(plan, division));
  return division.skew;
}

absl::Status ChooseMemory(const AttemptPlan& plan, Budget room, v1::Assignment& assignment) {
  const v1::JobConfig& config = assignment.config();
  const v1::Dataset& dataset = assignment.dataset();
  if (assignment.has_memory()) return absl::OkStatus();
  if (MemoryBudget(config) > 0) {
    CLEAVE_ASSIGN_OR_RETURN(*assignment.mutable_memory(), PlanMemory(config, dataset, room));
    return absl::OkStatus();
  }
  const bool on_gpus = AnyOnGpu(plan.workers) && AnyOnGpu(plan.samplers);
  if (room.bytes == 0 || !(on_gpus || config.has_infer())) return absl::OkStatus();
  // The estimate is an upper bound, and running out of a GPU's memory only fails the job. So it may
  // try.
  const absl::StatusOr<v1::MemoryPlan> fitted = PlanMemory(config, dataset, room);
  *assignment.mutable_memory() = fitted.value_or(PlanWithoutEstimate(config, dataset, room.bytes));
  // Busy time is measured a step at a time. A group takes half of the memory that the plan leaves
  // alone.
  if (fitted.ok() && fitted->micro_batches() == 1 && AllOnGpus(plan.workers) && AllOnGpus(plan.samplers) &&
      plan.speeds.empty() && !config.has_infer() && !DrawsSelectively(config)) {
    assignment.set_group(GroupWithin(config, dataset, room.bytes / 8));
  }
  return absl::OkStatus();
}

// What the dataset, and not the job's file, has settled about its task.
void DescribeTask(v1::Assignment& assignment) {
  const v1::JobConfig& config = assignment.config();
  const v1::Dataset& dataset = assignment.dataset();
  if (config.has_infer()) return;
  const EmbeddingOptions learned = EmbeddingOptionsOf(config, dataset);
  for (const EmbeddingOptions::Type& type : learned.types) {
    if (FeatureWidth(dataset, type.index) > 0) continue;
    const std::string& name = dataset.vertex_types(type.index).name();
    assignment.add_decisions(
        absl::StrCat("learned embeddings, ", learned.width, " wide: the vertices ",
                     name.empty() ? "" : "of type " + name + " ", "have no features"));
  }
}

// Settles what the job left open, or what its memory rules out, and says why.
absl::Status Decide(const AttemptPlan& plan, std::span<const v1::Halo> halos,
                    v1::Assignment& assignment) {
  v1::JobConfig& config = *assignment.mutable_config();
  const v1::Dataset& dataset = assignment.dataset();
  Budget room = plan.Room();
  DescribeTask(assignment);
  if (!halos.empty()) CLEAVE_RETURN_IF_ERROR(ChooseHalos(plan, halos, assignment));
  if (config.parallel().mode() == "auto") {
    v1::JobConfig fitted = config;
    FitLayoutToBudget(fitted, dataset);
    const auto [mode, reason] = ChooseMode(fitted, dataset, {room.bytes, AllOnGpus(plan.workers)});
    config.mutable_parallel()->set_mode(mode);
    assignment.add_decisions(absl::StrCat(mode, " mode: ", reason));
  }
  room.skew = ApplyShares(plan, assignment);
  ChooseLayout(plan, assignment);
  CLEAVE_RETURN_IF_ERROR(ChooseMemory(plan, room, assignment));
  if (config.has_infer() && !assignment.has_halo_parts() && assignment.memory().chunk_size() == 0) {
    // Its one batch is built before anything is computed, so each can have every thread.
    assignment.clear_threads();
  }
  if (!assignment.has_memory()) return absl::OkStatus();
  const std::string measures = DescribePlan(config, dataset, assignment.memory());
  if (!measures.empty()) {
    assignment.add_decisions(absl::StrCat("to fit ", FormatByteSize(room.bytes), ": ", measures));
  }
  return absl::OkStatus();
}

}  // namespace

bool EachHasItsOwnGpu(std::span<const v1::Daemon> workers) {
  std::set<std::string> gpus;
  for (const v1::Daemon& worker : workers) gpus.insert(worker.gpu_uuid());
  return gpus.size() == workers.size() && !gpus.contains("");
}

v1::JobConfig JobOfLayout(const v1::Assignment& assignment) {
  if (assignment.layout().slices().empty()) return assignment.config();
  return InParts(assignment.config(), StoredKey(assignment.layout()).parts());
}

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

Budget AttemptPlan::Room() const {
  const int64_t budget = MemoryBudget(config);
  return {budget > 0 ? budget : MemoryOfEach(*this), AnyPairSharesMemory(*this)};
}

absl::StatusOr<v1::Assignment> AttemptPlan::SharedAssignment(
    const v1::Dataset& dataset, std::span<const v1::Halo> halos) const {
  v1::Assignment assignment;
  *assignment.mutable_attempt() = attempt;
  *assignment.mutable_config() = config;
  *assignment.mutable_dataset() = dataset;
  *assignment.mutable_store() = ToPeer(store);
  for (const v1::Daemon& sampler : samplers) *assignment.add_samplers() = ToPeer(sampler);
  for (const v1::Daemon& worker : workers) *assignment.add_workers() = ToPeer(worker);
  assignment.set_recoveries(recoveries);
  assignment.set_use_nccl(EachHasItsOwnGpu(workers));
  for (size_t rank = 0; rank < workers.size(); ++rank)
    *assignment.add_threads() = DivideThreads(*this, rank, dataset);
  assignment.mutable_warnings()->Assign(warnings.begin(), warnings.end());
  assignment.mutable_decisions()->Assign(choices.begin(), choices.end());
  assignment.mutable_decisions()->MergeFrom(measured.decisions());
  assignment.mutable_decisions()->Add(decisions.begin(), decisions.end());
  absl::Status decided = Decide(*this, halos, assignment);
  if (decided.ok()) return assignment;
  if (speeds.empty()) return decided;
  // The budget was accepted for even shares.
  AttemptPlan even = *this;
  even.speeds.clear();
  even.decisions.emplace_back("even shares: a larger one does not fit the memory budget");
  return even.SharedAssignment(dataset, halos);
}

}  // namespace cleave
