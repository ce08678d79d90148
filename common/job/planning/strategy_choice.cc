#include "common/job/planning/strategy_choice.h"

#include <algorithm>
#include <cmath>

#include "common/graph/limits.h"
#include "common/job/job_config.h"
#include "common/job/planning/job_shape.h"
#include "common/job/planning/layout_choice.h"
#include "common/job/planning/resizing.h"
#include "common/status.h"

namespace cleave {
namespace {

// Aggregating a neighbour's value takes about as long as this many multiplications in a GEMM.
constexpr double kSummingCost = 32;
// The most work that halos may take, relative to layer-wise inference. It depends on whether that
// would run on one worker that holds every layer, exchange rows, or page its outputs.
constexpr double kMostWorkAlone = 1.05;
constexpr double kMostWorkExchanging = 1.25;
constexpr double kMostWorkPaging = 3;
// Workers take parts from a queue, and finish close together only if there are several each.
constexpr int kFewestHaloParts = 16;
constexpr int kHaloPartsPerWorker = 4;
// A part's vertices travel in one message.
constexpr int64_t kMostPartVertices = 8 << 20;

double LayerWork(const JobShape::Layer& layer, double destinations, double edges) {
  return destinations * layer.footprint.weights +
         kSummingCost * edges * std::min(layer.in_width, layer.out_width);
}

double RelativeWork(const JobShape& job, std::span<const v1::Halo> halos) {
  double by_halos = 0;
  double once = 0;
  for (const v1::Halo& halo : halos) {
    for (int hop = 0; hop < std::ssize(job.layers); ++hop) {
      by_halos += LayerWork(job.layers[hop], halo.vertices(hop), halo.edges(hop));
      once += LayerWork(job.layers[hop], halo.vertices(0), halo.edges(0));
    }
  }
  return by_halos / once;
}

// A guess at the halo of one of so many parts: twice the part itself.
v1::Halo ModestHalo(const JobShape& job, int parts) {
  v1::Halo halo;
  for (size_t hop = 0; hop <= job.layers.size(); ++hop) {
    halo.add_vertices(std::llround(2 * job.vertices / parts));
    if (hop > 0) halo.add_edges(std::llround(2 * job.edges / parts));
  }
  return halo;
}

// Enough for modest halos to fit in three quarters of the budget, since real ones may be larger.
int ChooseHaloPartCount(const JobPlan& job, Budget budget) {
  const JobShape shape(job);
  int parts = std::max(kFewestHaloParts, kHaloPartsPerWorker * job.parallel.workers);
  for (; parts < kMaxWorkers; parts *= 2) {
    const v1::Halo halo = ModestHalo(shape, parts);
    if (PlanHaloMemory(job, {&halo, 1}, {budget.bytes / 4 * 3, budget.shared}).ok()) break;
  }
  return parts;
}

}  // namespace

v1::JobConfig OnWholeGraph(v1::JobConfig config) {
  config.mutable_parallel()->set_mode("data");
  config.mutable_parallel()->clear_replicas();
  // A halo's rows are numbered as its part needs them.
  config.mutable_parallel()->set_order(kNativeOrder);
  return config;
}

v1::JobConfig InHaloParts(const v1::JobConfig& config, const v1::Dataset& dataset, Budget budget) {
  const JobPlan job = CompileJob(OnWholeGraph(config), dataset);
  const int64_t parts =
      config.infer().parts() > 0 ? config.infer().parts() : ChooseHaloPartCount(job, budget);
  const int64_t vertices = job.graph.vertices;
  v1::JobConfig parted = InParts(
      config, static_cast<int>(std::clamp<int64_t>(parts, vertices / kMostPartVertices + 1,
                                                   std::min<int64_t>(vertices, kMaxWorkers))));
  parted.mutable_parallel()->set_order(kNativeOrder);
  return FitLayoutToBudget(parted, dataset).config;
}

std::optional<std::string> RuleOutHalos(const v1::JobConfig& config, const v1::Dataset& dataset) {
  // Fewer edges than this are measured in a moment.
  constexpr double kManyEdges = 1 << 20;
  // A part's halo is thin only if one vertex's neighbourhood is much smaller than the part.
  constexpr double kLeastNeighborhoodsPerPart = 4;
  if (!IsInference(config) || config.infer().strategy() != "auto") return std::nullopt;
  const JobShape job(CompileJob(config, dataset));
  const double degree = job.edges / job.vertices;
  const double neighborhood = std::pow(degree, job.layers.size());
  const double part = job.vertices / std::max<int64_t>(kFewestHaloParts, config.infer().parts());
  if (job.edges < kManyEdges || neighborhood * kLeastNeighborhoodsPerPart <= part) {
    return std::nullopt;
  }
  return absl::StrCat("layerwise: with a mean degree of ", std::round(degree), ", the halos of a ",
                      job.layers.size(), "-layer model would cover much of the graph");
}

absl::StatusOr<StrategyChoice> ChooseStrategy(const v1::JobConfig& config,
                                              const v1::Dataset& dataset,
                                              std::span<const v1::Halo> halos, Budget budget) {
  const JobPlan job = CompileJob(config, dataset);
  const double work = RelativeWork(JobShape(job), halos);
  const std::string measured = absl::StrCat("the halos of ", halos.size(), " parts add ",
                                            std::round(100 * (work - 1)), "% to the work");
  const absl::StatusOr<v1::MemoryPlan> plan =
      PlanHaloMemory(CompileJob(OnWholeGraph(config), dataset), halos, budget);
  if (config.infer().strategy() == "halo") {
    if (plan.ok()) return StrategyChoice{*plan, measured};
    return BadInput(plan.status().message(), "; raise infer.parts, or let infer.strategy be auto");
  }
  if (!plan.ok())
    return StrategyChoice{{}, absl::StrCat("layerwise: ", measured, "; ", plan.status().message())};

  const absl::StatusOr<v1::MemoryPlan> layerwise = PlanMemory(job, budget);
  const bool pages = !layerwise.ok() || layerwise->chunk_size() > 0;
  const bool exchanges = job.parallel.workers > 1;
  if (work > (pages ? kMostWorkPaging : exchanges ? kMostWorkExchanging : kMostWorkAlone)) {
    return StrategyChoice{{}, "layerwise: " + measured};
  }
  return StrategyChoice{*plan, absl::StrCat("halo: ", measured, ", and spare ",
                                            pages       ? "paging the layers' outputs"
                                            : exchanges ? "exchanging rows"
                                                        : "holding whole layers")};
}

}  // namespace cleave
