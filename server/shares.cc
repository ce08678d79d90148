#include "server/shares.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/strings/str_format.h"
#include "common/graph/limits.h"
#include "common/job/job_config.h"
#include "common/job/layout_names.h"
#include "common/job/planning/resizing.h"
#include "common/job/planning/step_work.h"
#include "server/daemon_device.h"

namespace cleave {
namespace {

constexpr int kSlicesPerPart = 16;
// Only a worker below this share of the fastest one's speed is left out. If dropping a faster one
// would help, the job is just too small for its workers, and the user has asked for that many.
constexpr double kSlow = 0.5;
// The same before anything is measured. A worker that is left out has no chance to prove the model
// wrong.
constexpr double kSlowByModel = 0.1;
// A throttled worker that is paused while it waits looks fast, and only lengthens the exchange. So
// a worker must lag by this share of the exchange before it is blamed.
constexpr double kLeastLag = 0.05;

v1::Rates NominalRatesOf(int threads) {
  // Round figures for a second of one CPU thread.
  constexpr double kOperations = 5e10;
  constexpr double kAggregatedBytes = 5e9;
  constexpr double kSampledEdges = 2e7;
  v1::Rates rates;
  rates.set_operations_per_second(kOperations * threads);
  rates.set_bytes_per_second(kAggregatedBytes * threads);
  rates.set_edges_per_second(kSampledEdges);
  return rates;
}

v1::Rates RatesOf(const AttemptPlan& plan, size_t rank) {
  v1::Rates rates = NominalRatesOf(std::max(1, plan.workers[rank].threads()));
  rates.MergeFrom(plan.workers[rank].rates());
  rates.MergeFrom(plan.samplers[rank].rates());
  return rates;
}

bool SharesCores(const AttemptPlan& plan, size_t rank) {
  const v1::Daemon& worker = plan.workers[rank];
  return RunsOnHost(worker) && worker.threads() > 0 &&
         worker.instance() == plan.samplers[rank].instance();
}

StepWork WholeStep(const JobPlan& job) {
  const JobShape shape(job);
  return ExpectedWork(shape, std::max(shape.batch, 1.0), CutOverRandom(job));
}

double ComputingSeconds(const StepWork& work, const v1::Rates& rates) {
  return work.operations / rates.operations_per_second() +
         work.summed_bytes / rates.bytes_per_second();
}

// Sampling and computing overlap, so the slower sets the pace, unless they take the same cores.
double ModelledSpeed(const AttemptPlan& plan, size_t rank, const StepWork& work) {
  const v1::Rates rates = RatesOf(plan, rank);
  const v1::Daemon& sampler = plan.samplers[rank];
  const int threads = RunsOnHost(sampler) ? std::max(1, sampler.threads()) : 1;
  const double sampling = work.edges / rates.edges_per_second() / threads;
  const double computing = ComputingSeconds(work, rates);
  return 1 / (SharesCores(plan, rank) ? sampling + computing : std::max(sampling, computing));
}

// A worker that has not been measured is taken to differ from the model as the others do.
std::vector<double> SpeedsOf(const AttemptPlan& plan, const StepWork& work) {
  const auto& measured = plan.measured.steps_per_second();
  std::vector<double> speeds;
  double actual = 0;
  double modelled = 0;
  for (size_t rank = 0; rank < plan.workers.size(); ++rank) {
    speeds.push_back(ModelledSpeed(plan, rank, work));
    if (!measured.contains(plan.workers[rank].pair())) continue;
    actual += measured.at(plan.workers[rank].pair());
    modelled += speeds.back();
  }
  for (size_t rank = 0; actual > 0 && rank < speeds.size(); ++rank) {
    const auto own = measured.find(plan.workers[rank].pair());
    speeds[rank] = own != measured.end() ? own->second : speeds[rank] * actual / modelled;
  }
  return speeds;
}

// What was measured with Gloo says nothing of NCCL. `job` may be for more workers than `plan` has.
double ExchangeSeconds(const AttemptPlan& plan, const JobPlan& job, bool had_gloo) {
  const bool nccl = CanUseNccl(plan.workers);
  const double workers = plan.workers.size();
  if (!plan.measured.steps_per_second().empty() && (!nccl || !had_gloo)) {
    return plan.measured.exchange_seconds() * (1 - 1 / workers);
  }
  const JobShape shape(job);
  // The all-reduce sends each gradient out and back.
  double bytes = 0;
  double exchanges = 1;
  for (const JobShape::Layer& layer : shape.layers)
    bytes += 2 * layer.footprint.weights * sizeof(float);
  if (PartCount(plan.config) > 1) {
    bytes += WholeStep(job).exchanged_bytes / workers;
    exchanges = 2.0 * shape.layers.size();
  }
  return plan.Exchange().Seconds(bytes, exchanges) * (1 - 1 / workers);
}

double StepSeconds(const AttemptPlan& plan, const JobPlan& job, bool had_gloo) {
  const Division division = Divide(plan.speeds, PartCount(plan.config));
  double busiest = 0;
  for (size_t rank = 0; rank < plan.speeds.size(); ++rank) {
    busiest = std::max(busiest, division.work[rank] / plan.speeds[rank]);
  }
  return busiest + ExchangeSeconds(plan, job, had_gloo);
}

// False if the job cannot do without its slowest worker.
bool DropSlowest(AttemptPlan& plan, const v1::Dataset& dataset) {
  const int workers = static_cast<int>(plan.workers.size());
  const int parts = PartCount(plan.config);
  const auto slowest = std::ranges::min_element(plan.speeds) - plan.speeds.begin();
  const double slow = plan.measured.steps_per_second().empty() ? kSlowByModel : kSlow;
  const double top_speed = std::ranges::max(plan.speeds);
  const double lag_seconds = 1 / plan.speeds[slowest] - 1 / top_speed;
  if (workers <= plan.config.parallel().min_workers() || (parts > 1 && parts < workers) ||
      plan.speeds[slowest] >= slow * top_speed ||
      lag_seconds < kLeastLag * plan.measured.exchange_seconds()) {
    return false;
  }
  plan.speeds.erase(plan.speeds.begin() + slowest);
  plan.workers.erase(plan.workers.begin() + slowest);
  plan.samplers.erase(plan.samplers.begin() + slowest);
  plan.config = OnAtMost(plan.config, workers - 1);
  // A part that has grown must not need paging that it did not before.
  return parts == 1 ||
         BytesWithoutBudget(CompileJob(plan.config, dataset)) <= plan.PairBudget().bytes;
}

bool CanAdapt(const AttemptPlan& plan) {
  const v1::ParallelConfig& parallel = plan.config.parallel();
  const bool has_fixed_parts = parallel.repartition() > 0 ||
                               NamesStoredLayout(parallel.partitioner()) ||
                               NamesStoredLayout(parallel.order());
  return parallel.shares() != "even" && plan.workers.size() > 1 &&
         !(has_fixed_parts && PartCount(plan.config) > 1);
}

}  // namespace

Division Divide(std::span<const double> speeds, int parts) {
  const int replicas = static_cast<int>(speeds.size()) / parts;
  std::vector<double> part_speeds(parts);
  for (size_t rank = 0; rank < speeds.size(); ++rank) part_speeds[rank % parts] += speeds[rank];
  const int count = parts == 1 ? 1 : std::min(kSlicesPerPart * parts, kMaxWorkers);
  std::vector slices(parts, 1);
  for (int given = parts; given < count; ++given) {
    int best = 0;
    for (int part = 1; part < parts; ++part) {
      if ((slices[part] + 1) / part_speeds[part] < (slices[best] + 1) / part_speeds[best])
        best = part;
    }
    ++slices[best];
  }
  // A replica goes at the pace of its slowest part.
  std::vector shares(replicas, std::numeric_limits<double>::infinity());
  for (size_t rank = 0; rank < speeds.size(); ++rank) {
    shares[rank / parts] = std::min(shares[rank / parts], speeds[rank] / slices[rank % parts]);
  }
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;

  Division division;
  for (size_t rank = 0; rank < speeds.size(); ++rank) {
    division.work.push_back(shares[rank / parts] * slices[rank % parts] / count);
  }
  division.skew = {1.0 * std::ranges::max(slices) * parts / count,
                   std::ranges::max(shares) * replicas};
  if (parts > 1) division.slices = slices;
  if (replicas > 1) division.replica_shares = shares;
  return division;
}

std::string DescribeShares(const AttemptPlan& plan, const Division& division) {
  std::string text = plan.measured.steps_per_second().empty() ? "shares by estimated speed:"
                                                              : "shares by measured speed:";
  for (size_t rank = 0; rank < plan.workers.size(); ++rank) {
    absl::StrAppendFormat(&text, "%s %s %.1f%%", rank > 0 ? "," : "", plan.workers[rank].name(),
                          100 * division.work[rank]);
  }
  return text;
}

bool Adapts(const AttemptPlan& plan) {
  if (!CanAdapt(plan)) return false;
  if (plan.config.parallel().shares() == "adaptive" || !plan.measured.steps_per_second().empty())
    return true;
  const v1::Daemon& first = plan.workers.front();
  return std::ranges::any_of(plan.workers, [&](const v1::Daemon& other) {
    return other.device_model() != first.device_model() ||
           (RunsOnHost(other) && other.threads() != first.threads());
  });
}

// Timing a GPU's steps would keep it from running them in groups.
bool MayComeToAdapt(const AttemptPlan& plan) {
  return CanAdapt(plan) && !Adapts(plan) && RunsOnHost(plan.workers.front());
}

double ShareOut(AttemptPlan& plan, const v1::Dataset& dataset) {
  const JobPlan job = CompileJob(plan.config, dataset);
  plan.speeds = SpeedsOf(plan, WholeStep(job));
  const AttemptPlan with_all = plan;
  const bool had_gloo = !CanUseNccl(plan.workers);
  const double with_all_seconds = StepSeconds(plan, job, had_gloo);
  double best = with_all_seconds;
  // It goes on past drops that gain nothing, since dropping the last CPU worker lets the rest use
  // NCCL.
  for (AttemptPlan fewer = plan; DropSlowest(fewer, dataset);) {
    if (const double seconds = StepSeconds(fewer, job, had_gloo); seconds < best) {
      best = seconds;
      plan = fewer;
    }
  }
  for (size_t rank = 0; rank < with_all.workers.size(); ++rank) {
    const v1::Daemon& worker = with_all.workers[rank];
    if (std::ranges::count(plan.workers, worker.pair(), &v1::Daemon::pair) > 0) continue;
    plan.decisions.push_back(absl::StrFormat(
        "left out %s: it has %.1f%% of the fastest worker's speed, and the job should take "
        "%.0f%% less time without the slowest",
        worker.name(), 100 * with_all.speeds[rank] / std::ranges::max(with_all.speeds),
        100 * (1 - best / with_all_seconds)));
  }
  if (!Adapts(plan)) plan.speeds.clear();
  return best;
}

v1::ThreadPlan DivideThreads(const AttemptPlan& plan, size_t rank, const JobPlan& job) {
  v1::ThreadPlan division;
  if (!SharesCores(plan, rank)) return division;
  const int threads = plan.workers[rank].threads();
  const v1::Rates rates = plan.speeds.empty() ? NominalRatesOf(threads) : RatesOf(plan, rank);
  const StepWork work = WholeStep(job);
  const double sampling = work.edges / rates.edges_per_second();
  const double wanted = threads * sampling / (sampling + threads * ComputingSeconds(work, rates));
  // Both counts are rounded up, so the two share one thread.
  division.set_sampling(std::clamp(static_cast<int>(std::ceil(wanted)), 1, threads));
  division.set_computing(threads + 1 - division.sampling());
  return division;
}

}  // namespace cleave
