#include "common/job/planning/layout_choice.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/job/byte_size.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"
#include "common/job/outputs.h"
#include "common/job/planning/job_shape.h"

namespace cleave {
namespace {

// Messages in flight.
constexpr int64_t kLayoutOverhead = 8 << 20;
// The least memory in which edges are worth paging.
constexpr int64_t kLeastPagingBudget = 4 << 20;
// Offsets, weights and labels, at every level of coarsening.
constexpr int64_t kPagedBytesPerVertex = 96;
// With the graph in memory METIS takes most: the edges as they come and in both directions, and its
// ever coarser copies. An undirected type's count includes both directions already.
constexpr int64_t kWholeBytesPerVertex = 128;
constexpr int64_t kWholeBytesPerDirectedEdge = 128;
constexpr int64_t kWholeBytesPerUndirectedEdge = 64;
// A byte from the store costs about as much as this many between workers.
constexpr double kLoadingCost = 4;

int64_t EmbeddingBytes(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return VertexCount(dataset) * EmbedPartWidth(config, dataset) * int64_t{sizeof(float)};
}

int64_t SpareWhenPaged(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return MemoryBudget(config) - kLayoutOverhead - VertexCount(dataset) * kPagedBytesPerVertex -
         EmbeddingBytes(config, dataset);
}

bool FitsWhole(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return MemoryBudget(config) == 0 || LayoutBytes(config, dataset) <= MemoryBudget(config);
}

// Rows go to the workers that need them. Their gradients come back, except for the features.
double BytesEachStep(const JobShape& job, const v1::Traffic& traffic) {
  double bytes = 0;
  for (int hop = 0; hop < std::min<int64_t>(traffic.rows_size(), std::ssize(job.layers)); ++hop) {
    const int trips = hop + 1 == std::ssize(job.layers) ? 1 : 2;
    bytes += trips * traffic.rows(hop) * job.layers[hop].in_width * sizeof(float);
  }
  return bytes;
}

}  // namespace

v1::LayoutKey LayoutKeyOf(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const v1::ParallelConfig& parallel = config.parallel();
  v1::LayoutKey key;
  *key.mutable_dataset() = config.dataset();
  key.set_parts(PartCount(config));
  if (parallel.order() != kNativeOrder) key.set_order(parallel.order());
  if (key.parts() == 1) {
    key.set_method("whole");
    return key;
  }
  const std::string& partitioner = parallel.partitioner();
  std::string& method = *key.mutable_method();
  method = partitioner + " " + parallel.balance();
  if (partitioner == "bytegnn") absl::StrAppend(&method, " ", config.model().layers());
  if (partitioner == "presample") {
    absl::StrAppend(&method, " ", config.sampler().type(), " ",
                    absl::StrJoin(config.sampler().fanouts(), ","), " ",
                    config.train().batch_size());
  }
  // With less memory these two coarsen further and may drop edges, which gives another layout.
  if ((partitioner == "presample" || partitioner == "multilevel") && !FitsWhole(config, dataset)) {
    absl::StrAppend(&method, " within ", LayoutPagingBudget(config, dataset));
  }
  return key;
}

int64_t LayoutBytes(const v1::JobConfig& config, const v1::Dataset& dataset) {
  // Edge partitioners keep a bit for each vertex and part.
  int64_t bytes = kLayoutOverhead +
                  VertexCount(dataset) * (kWholeBytesPerVertex + PartCount(config) / CHAR_BIT) +
                  EmbeddingBytes(config, dataset);
  for (const v1::EdgeType& edges : dataset.edge_types()) {
    bytes += edges.count() *
             (edges.undirected() ? kWholeBytesPerUndirectedEdge : kWholeBytesPerDirectedEdge);
  }
  return bytes;
}

FittedLayout FitLayoutToBudget(v1::JobConfig config, const v1::Dataset& dataset) {
  if (FitsWhole(config, dataset)) return {std::move(config), {}};
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  const std::string whole = " may take " + FormatByteSize(LayoutBytes(config, dataset));
  std::vector<std::string> decisions;
  const std::string order = parallel.order();
  if (order != kNativeOrder && !NamesStoredLayout(order)) {
    decisions.push_back(absl::StrCat("native order: ", order, whole));
    parallel.set_order(kNativeOrder);
  }
  const std::string partitioner = parallel.partitioner();
  const bool of_edges = std::ranges::count(EdgePartitioners(), partitioner) > 0;
  const bool is_idle = PartCount(config) == 1 && !of_edges;
  if (is_idle || partitioner == "hash" || NamesStoredLayout(partitioner)) {
    return {std::move(config), decisions};
  }
  if (const int64_t spare = SpareWhenPaged(config, dataset); spare < kLeastPagingBudget) {
    decisions.push_back(
        absl::StrCat("hash partitioner: ", partitioner, " may take ",
                     FormatByteSize(MemoryBudget(config) - spare + kLeastPagingBudget)));
    parallel.set_partitioner("hash");
  } else if (of_edges || partitioner == "metis") {
    decisions.push_back(absl::StrCat("multilevel partitioner: ", partitioner, whole));
    parallel.set_partitioner("multilevel");
  }
  return {std::move(config), decisions};
}

int64_t LayoutPagingBudget(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return FitsWhole(config, dataset) ? 0
                                    : std::max(kLeastPagingBudget, SpareWhenPaged(config, dataset));
}

int64_t EmbedPartWidth(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (!NeedsEmbeddings(config)) return 0;
  return CountOutputs(TaskOf(config), TargetType(config, dataset), dataset);
}

v1::Repartition WeighMove(const JobPlan& job, int64_t step, const v1::Traffic& from,
                          const v1::Traffic& to) {
  const JobShape shape(job);
  const double saved = std::max(0.0, BytesEachStep(shape, from) - BytesEachStep(shape, to)) *
                       (job.training.steps - step);
  const double loaded = shape.LoadedBytes() * job.parallel.replicas();
  const auto size = [](double bytes) {
    return FormatByteSize(std::llround(std::min(bytes, kMostCountedBytes)));
  };
  v1::Repartition move;
  move.set_parts(saved > kLoadingCost * loaded ? job.parallel.parts : 0);
  move.set_decision(absl::StrCat(move.parts() > 0 ? "repartitioned" : "kept the layout",
                                 " after step ", step, ": embedpart should exchange ", size(saved),
                                 " less in the steps left, for loading ", size(loaded), " again"));
  return move;
}

}  // namespace cleave
