#include "common/job/layout_choice.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/job/byte_size.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"
#include "common/job/job_shape.h"
#include "common/job/task_config.h"

namespace cleave {
namespace {

// Messages in flight, and the least room in which edges are worth paging.
constexpr int64_t kOverhead = 8 << 20;
constexpr int64_t kLeastRoom = 4 << 20;
// Offsets, weights and labels, at every level of coarsening.
constexpr int64_t kPagedBytesPerVertex = 96;
// A byte from the store costs about as much as this many between workers.
constexpr double kLoadingCost = 4;

int64_t EmbeddingBytes(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const int64_t width = NeedsEmbeddings(config) ? OutputWidth(config, dataset) : 0;
  return VertexCount(dataset) * width * int64_t{sizeof(float)};
}

int64_t SpareWhenPaged(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return MemoryBudget(config) - kOverhead - VertexCount(dataset) * kPagedBytesPerVertex -
         EmbeddingBytes(config, dataset);
}

bool FitsWhole(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return MemoryBudget(config) == 0 || LayoutBytes(config, dataset) <= MemoryBudget(config);
}

// Rows go forward, and but for the features their gradients come back.
double BytesEachStep(const JobShape& job, const v1::Traffic& traffic) {
  double bytes = 0;
  for (int hop = 0; hop < std::min<int64_t>(traffic.rows_size(), std::ssize(job.layers)); ++hop) {
    const int trips = hop + 1 == std::ssize(job.layers) ? 1 : 2;
    bytes += trips * traffic.rows(hop) * job.layers[hop].in_width * sizeof(float);
  }
  return bytes;
}

}  // namespace

std::vector<std::string_view> EdgePartitioners() { return {"edge-hash", "dbh", "hdrf", "hep"}; }

std::vector<std::string_view> Partitioners() {
  std::vector<std::string_view> names = {"presample", "multilevel", "metis",   "hash",
                                         "ldg",       "spinner",    "bytegnn", kEmbedPart};
  std::ranges::copy(EdgePartitioners(), std::back_inserter(names));
  return names;
}

std::vector<std::string_view> Orders() {
  return {kNativeOrder, "random", "degree",      "hubsort", "hubcluster", "bfs",
          "dfs",        "rcm",    "slashburn",   "gorder",  "rabbit",     "ldg",
          "metis",      "minla",  "propagation", kEmbedPart};
}

std::vector<std::string_view> Balances() { return {"vertices", "train", "edges"}; }

bool NamesStoredLayout(std::string_view method) {
  constexpr size_t kMaxIdBytes = 64;
  return absl::ConsumePrefix(&method, kEmbedPart) && absl::ConsumePrefix(&method, ":") &&
         !method.empty() && method.size() <= kMaxIdBytes &&
         std::ranges::all_of(method,
                             [](char byte) { return absl::ascii_isalnum(byte) || byte == '-'; });
}

bool NeedsEmbeddings(const v1::JobConfig& config) {
  return config.parallel().partitioner() == kEmbedPart || config.parallel().order() == kEmbedPart;
}

v1::JobConfig WithEmbedPart(v1::JobConfig config) {
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  parallel.set_partitioner(kEmbedPart);
  if (NamesStoredLayout(parallel.order())) parallel.set_order(kEmbedPart);
  return config;
}

void NameAfter(const std::string& job_id, v1::JobConfig& config) {
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  for (std::string* method : {parallel.mutable_partitioner(), parallel.mutable_order()}) {
    if (*method == kEmbedPart) absl::StrAppend(method, ":", job_id);
  }
}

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
  // In less room they coarsen further, and may drop edges.
  if ((partitioner == "presample" || partitioner == "multilevel") && !FitsWhole(config, dataset)) {
    absl::StrAppend(&method, " within ", LayoutRoom(config, dataset));
  }
  return key;
}

v1::LayoutKey StoredKey(v1::LayoutKey key) {
  if (!key.slices().empty())
    key.set_parts(std::accumulate(key.slices().begin(), key.slices().end(), 0));
  key.clear_slices();
  return key;
}

int64_t LayoutBytes(const v1::JobConfig& config, const v1::Dataset& dataset) {
  // METIS takes most: the edges as they come and in both directions, and its ever coarser copies.
  int64_t bytes = kOverhead + VertexCount(dataset) * (128 + PartCount(config) / 8) +
                  EmbeddingBytes(config, dataset);
  for (const v1::EdgeType& edges : dataset.edge_types()) {
    bytes += edges.count() * (edges.undirected() ? 64 : 128);
  }
  return bytes;
}

std::vector<std::string> FitLayoutToBudget(v1::JobConfig& config, const v1::Dataset& dataset) {
  if (FitsWhole(config, dataset)) return {};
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
  if (is_idle || partitioner == "hash" || NamesStoredLayout(partitioner)) return decisions;
  if (const int64_t spare = SpareWhenPaged(config, dataset); spare < kLeastRoom) {
    decisions.push_back(absl::StrCat("hash partitioner: ", partitioner, " may take ",
                                     FormatByteSize(MemoryBudget(config) - spare + kLeastRoom)));
    parallel.set_partitioner("hash");
  } else if (of_edges || partitioner == "metis") {
    decisions.push_back(absl::StrCat("multilevel partitioner: ", partitioner, whole));
    parallel.set_partitioner("multilevel");
  }
  return decisions;
}

int64_t LayoutRoom(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return FitsWhole(config, dataset) ? 0 : std::max(kLeastRoom, SpareWhenPaged(config, dataset));
}

v1::Repartition WeighMove(const v1::JobConfig& config, const v1::Dataset& dataset, int64_t step,
                          const v1::Traffic& from, const v1::Traffic& to) {
  const JobShape job(config, dataset);
  const double saved = std::max(0.0, BytesEachStep(job, from) - BytesEachStep(job, to)) *
                       (TotalSteps(config, dataset) - step);
  const double replicas = 1.0 * config.parallel().workers() / PartCount(config);
  const double loaded = (job.vertices * job.feature_bytes + job.edges * sizeof(int64_t)) * replicas;
  const auto size = [](double bytes) {
    return FormatByteSize(std::llround(std::min(bytes, 0x1p62)));
  };
  v1::Repartition move;
  move.set_parts(saved > kLoadingCost * loaded ? PartCount(config) : 0);
  move.set_decision(absl::StrCat(move.parts() > 0 ? "repartitioned" : "kept the layout",
                                 " after step ", step, ": embedpart should exchange ", size(saved),
                                 " less in the steps left, for loading ", size(loaded), " again"));
  return move;
}

}  // namespace cleave
