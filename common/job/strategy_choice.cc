#include "common/job/strategy_choice.h"

#include <algorithm>
#include <cmath>

#include "common/graph/limits.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"
#include "common/job/job_shape.h"
#include "common/job/layout_choice.h"
#include "common/status.h"

namespace cleave {
namespace {

// Summing a neighbour's value takes about as long as this many multiplications in a product.
constexpr double kSummingCost = 32;
// The most work that halos may be, relative to a layer at a time: on one worker that holds every
// layer, where there are rows to exchange, and where outputs would be paged.
constexpr double kAlone = 1.05;
constexpr double kExchanging = 1.25;
constexpr double kPaging = 3;
// A part's vertices travel in one message.
constexpr int64_t kMostPartVertices = 8 << 20;

double Work(const JobShape::Layer& layer, double destinations, double edges) {
  return destinations * layer.weights +
         kSummingCost * edges * std::min(layer.in_width, layer.out_width);
}

double RelativeWork(const JobShape& job, std::span<const v1::Halo> halos) {
  double by_halos = 0;
  double once = 0;
  for (const v1::Halo& halo : halos) {
    for (int hop = 0; hop < std::ssize(job.layers); ++hop) {
      by_halos += Work(job.layers[hop], halo.vertices(hop), halo.edges(hop));
      once += Work(job.layers[hop], halo.vertices(0), halo.edges(0));
    }
  }
  return by_halos / once;
}

// A halo that doubles one of so many parts.
v1::Halo ModestHalo(const JobShape& job, int parts) {
  v1::Halo halo;
  for (size_t hop = 0; hop <= job.layers.size(); ++hop) {
    halo.add_vertices(std::llround(2 * job.vertices / parts));
    if (hop > 0) halo.add_edges(std::llround(2 * job.edges / parts));
  }
  return halo;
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
  const JobShape job(config, dataset);
  int parts = config.infer().parts();
  if (parts == 0) {
    const auto fits = [&] {
      const v1::Halo halo = ModestHalo(job, parts);
      return PlanHaloMemory(OnWholeGraph(config), dataset, {&halo, 1},
                            {budget.bytes / 4 * 3, budget.shared})
          .ok();
    };
    for (parts = std::max(16, 4 * config.parallel().workers()); parts < kMaxWorkers && !fits();)
      parts *= 2;
  }
  const int64_t vertices = VertexCount(dataset);
  v1::JobConfig parted = InParts(
      config, static_cast<int>(std::clamp<int64_t>(parts, vertices / kMostPartVertices + 1,
                                                   std::min<int64_t>(vertices, kMaxWorkers))));
  parted.mutable_parallel()->set_order(kNativeOrder);
  FitLayoutToBudget(parted, dataset);
  return parted;
}

absl::StatusOr<StrategyChoice> ChooseStrategy(const v1::JobConfig& config,
                                              const v1::Dataset& dataset,
                                              std::span<const v1::Halo> halos, Budget budget) {
  const double work = RelativeWork(JobShape(config, dataset), halos);
  const std::string measured = absl::StrCat("the halos of ", halos.size(), " parts add ",
                                            std::round(100 * (work - 1)), "% to the work");
  const absl::StatusOr<v1::MemoryPlan> plan =
      PlanHaloMemory(OnWholeGraph(config), dataset, halos, budget);
  if (config.infer().strategy() == "halo") {
    if (plan.ok()) return StrategyChoice{*plan, measured};
    return BadInput(plan.status().message(), "; raise infer.parts, or let infer.strategy be auto");
  }
  if (!plan.ok())
    return StrategyChoice{{}, absl::StrCat("layerwise: ", measured, "; ", plan.status().message())};

  const absl::StatusOr<v1::MemoryPlan> layerwise = PlanMemory(config, dataset, budget);
  const bool pages = !layerwise.ok() || layerwise->chunk_size() > 0;
  const bool exchanges = config.parallel().workers() > 1;
  if (work > (pages ? kPaging : exchanges ? kExchanging : kAlone)) {
    return StrategyChoice{{}, "layerwise: " + measured};
  }
  return StrategyChoice{*plan, absl::StrCat("halo: ", measured, ", and spare ",
                                            pages       ? "paging the layers' outputs"
                                            : exchanges ? "exchanging rows"
                                                        : "holding whole layers")};
}

}  // namespace cleave
