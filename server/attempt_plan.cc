#include "server/attempt_plan.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "common/columns/encoders.h"
#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/planning/layout_choice.h"
#include "common/job/planning/memory_plan.h"
#include "common/job/planning/mode_choice.h"
#include "common/job/planning/resizing.h"
#include "common/job/planning/strategy_choice.h"
#include "common/status.h"
#include "server/daemon_device.h"
#include "server/interconnects.h"
#include "server/shares.h"
#include "server/worker_memory.h"

namespace cleave {
namespace {

// A group of batches may take this fraction of a GPU's budget, which is half of the memory that the
// budget leaves alone.
constexpr int64_t kGroupBudgetDivisor = 8;

bool AnyPairSharesMemory(const AttemptPlan& plan) {
  return !std::ranges::equal(plan.workers, plan.samplers, std::not_fn(ShareMemory));
}

// Fits the partitioner and the order to the budget, and names their layout. Any slices are kept.
void SettleLayout(v1::Assignment& assignment) {
  const auto [stored, decisions] = FitLayoutToBudget(JobOfLayout(assignment), assignment.dataset());
  assignment.mutable_decisions()->Add(decisions.begin(), decisions.end());
  v1::ParallelConfig& parallel = *assignment.mutable_config()->mutable_parallel();
  parallel.set_partitioner(stored.parallel().partitioner());
  parallel.set_order(stored.parallel().order());
  v1::LayoutKey key = LayoutKeyOf(stored, assignment.dataset());
  key.set_parts(PartCount(assignment.config()));
  *key.mutable_slices() = assignment.layout().slices();
  *assignment.mutable_layout() = key;
}

// The step after which the job should consider another layout, or 0.
int64_t PauseStep(const v1::JobConfig& config, v1::Assignment& assignment) {
  const v1::Dataset& dataset = assignment.dataset();
  if (config.parallel().repartition() == 0) return 0;
  const JobPlan job = CompileJob(config, dataset);
  const int64_t step = job.parallel.repartition_epochs * job.training.steps_per_epoch;
  if (job.parallel.parts == 1 || step >= job.training.steps) {
    assignment.add_decisions(job.parallel.parts == 1 ? "no repartitioning: the graph is in one part"
                                                     : "no repartitioning: the job ends first");
    return 0;
  }
  // The old part is still loaded while the new layout is computed.
  const int64_t bytes = BytesWithoutBudget(job) + LayoutBytes(WithEmbedPart(config), dataset);
  if (job.memory_budget == 0 || bytes <= job.memory_budget) return step;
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
    parallel = WithLayoutOfJob(WithEmbedPart(config), plan.attempt.job_id()).parallel();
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
                          ChooseStrategy(plan.config, dataset, halos, plan.PairBudget()));
  assignment.add_decisions(choice.decision);
  if (!choice.by_halos) return absl::OkStatus();
  *assignment.mutable_halo_parts() =
      LayoutKeyOf(InHaloParts(plan.config, dataset, plan.PairBudget()), dataset);
  *assignment.mutable_config() = OnWholeGraph(plan.config);
  *assignment.mutable_memory() = *choice.by_halos;
  return absl::OkStatus();
}

Skew ApplyShares(const AttemptPlan& plan, v1::Assignment& assignment) {
  assignment.set_reports_effort(!IsInference(plan.config) &&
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

// Whether samplers may build several batches in one go, and workers queue steps ahead. Unequal
// shares rule that out, because busy time is measured a step at a time.
bool MaySampleInGroups(const AttemptPlan& plan, const JobPlan& job) {
  return AllOnAccelerators(plan.workers) && AllOnAccelerators(plan.samplers) &&
         plan.speeds.empty() && job.trains();
}

absl::Status ChooseMemory(const AttemptPlan& plan, const JobPlan& job, Budget budget,
                          v1::Assignment& assignment) {
  if (assignment.has_memory()) return absl::OkStatus();
  if (job.memory_budget > 0) {
    CLEAVE_ASSIGN_OR_RETURN(*assignment.mutable_memory(), PlanMemory(job, budget));
    return absl::OkStatus();
  }
  if (budget.bytes == 0 || (AllOnHosts(plan.workers) && !job.infers())) return absl::OkStatus();
  // The estimate is an upper bound, and running out of a GPU's memory only fails the job. So a job
  // that the estimate refuses may still try.
  const absl::StatusOr<v1::MemoryPlan> fitted = PlanMemory(job, budget);
  *assignment.mutable_memory() = fitted.value_or(PlanWithoutEstimate(job, budget.bytes));
  if (AllOnAccelerators(plan.workers) && AllOnHosts(plan.samplers)) {
    // The budget is then the accelerators' size, which does not bound the samplers' edges.
    assignment.mutable_memory()->set_topology_bytes(std::numeric_limits<int64_t>::max());
    assignment.mutable_memory()->set_training_edge_bytes(std::numeric_limits<int64_t>::max());
  }
  if (fitted.ok() && fitted->micro_batches() == 1 && MaySampleInGroups(plan, job)) {
    assignment.set_group(GroupWithin(job, budget.bytes / kGroupBudgetDivisor));
  }
  return absl::OkStatus();
}

// Tells the user of the embeddings that the dataset, and not the job's file, has led to.
void DescribeEmbeddings(const JobPlan& job, v1::Assignment& assignment) {
  if (job.infers()) return;
  const v1::Dataset& dataset = assignment.dataset();
  const EmbeddingOptions& learned = job.inputs.embeddings;
  for (const EmbeddingOptions::Type& type : learned.types) {
    if (FeatureWidth(dataset, type.index) > 0) continue;
    const std::string& name = dataset.vertex_types(type.index).name();
    assignment.add_decisions(
        absl::StrCat("learned embeddings, ", learned.width, " wide: the vertices ",
                     name.empty() ? "" : "of type " + name + " ", "have no features"));
  }
}

void SettleMode(const AttemptPlan& plan, Budget budget, v1::Assignment& assignment) {
  if (assignment.config().parallel().mode() != "auto") return;
  const v1::Dataset& dataset = assignment.dataset();
  const v1::JobConfig fitted = FitLayoutToBudget(assignment.config(), dataset).config;
  const auto [mode, reason] =
      ChooseMode(CompileJob(fitted, dataset),
                 {budget.bytes, AllOnAccelerators(plan.workers), plan.Exchange()});
  assignment.mutable_config()->mutable_parallel()->set_mode(mode);
  assignment.add_decisions(absl::StrCat(mode, " mode: ", reason));
}

// Settles what the job left open, or what its memory rules out, and says why. Only the assignment's
// copy of the config changes.
absl::Status Decide(const AttemptPlan& plan, std::span<const v1::Halo> halos,
                    v1::Assignment& assignment) {
  Budget budget = plan.PairBudget();
  if (!halos.empty()) {
    CLEAVE_RETURN_IF_ERROR(ChooseHalos(plan, halos, assignment));
  } else if (const auto decision = RuleOutHalos(plan.config, assignment.dataset())) {
    assignment.add_decisions(*decision);
  }
  SettleMode(plan, budget, assignment);
  budget.skew = ApplyShares(plan, assignment);
  ChooseLayout(plan, assignment);

  // The config is final now, so this is the plan that the daemons will compile.
  const JobPlan job = CompileJob(assignment.config(), assignment.dataset());
  CLEAVE_RETURN_IF_ERROR(ChooseMemory(plan, job, budget, assignment));
  if (job.infers() && !assignment.has_halo_parts() && assignment.memory().chunk_size() == 0) {
    // Its one batch is built before anything is computed, so sampler and worker can each have every
    // thread.
    assignment.clear_threads();
  }
  if (!assignment.has_memory()) return absl::OkStatus();
  const std::string measures = DescribePlan(job, assignment.memory());
  if (!measures.empty()) {
    assignment.add_decisions(absl::StrCat("to fit ", FormatByteSize(budget.bytes), ": ", measures));
  }
  return absl::OkStatus();
}

}  // namespace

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

std::vector<std::string> AttemptPlan::Pairs() const {
  std::vector<std::string> names(workers.size());
  std::ranges::transform(workers, names.begin(), &v1::Daemon::pair);
  return names;
}

Budget AttemptPlan::PairBudget() const {
  const int64_t budget = MemoryBudget(config);
  return {budget > 0 ? budget : MemoryOfEach(*this), AnyPairSharesMemory(*this)};
}

ExchangeRates AttemptPlan::Exchange() const {
  const auto used = std::ranges::find(interconnects, CanUseNccl(workers), &v1::Interconnect::nccl);
  return used != interconnects.end() ? ExchangeRatesOf(*used) : ExchangeRates();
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
  assignment.set_use_nccl(CanUseNccl(workers));
  const JobPlan job = CompileJob(config, dataset);
  for (size_t rank = 0; rank < workers.size(); ++rank) {
    *assignment.add_threads() = DivideThreads(*this, rank, job);
  }
  assignment.mutable_warnings()->Assign(warnings.begin(), warnings.end());
  assignment.mutable_decisions()->Assign(choices.begin(), choices.end());
  assignment.mutable_decisions()->MergeFrom(measured.decisions());
  assignment.mutable_decisions()->Add(decisions.begin(), decisions.end());
  DescribeEmbeddings(job, assignment);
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
