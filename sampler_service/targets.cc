#include "sampler_service/targets.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <span>

#include "common/graph/keyed_random.h"

namespace cleave {
namespace {

// The graph's training vertices in an epoch's order, each as this part's row or -1.
std::vector<int32_t> EpochRows(std::span<const GraphPart::Target> training, int64_t seed,
                               int64_t epoch) {
  const KeyedRandom random = BatchOrderRandom(seed, epoch);
  // For one generator, With is one-to-one, so no two keys tie.
  std::vector<std::pair<uint64_t, int32_t>> keyed;
  keyed.reserve(training.size());
  for (const auto& target : training) {
    keyed.emplace_back(random.With(target.vertex).key(), target.row);
  }
  std::ranges::sort(keyed);
  std::vector<int32_t> rows(keyed.size());
  std::ranges::transform(keyed, rows.begin(), [](const auto& entry) { return entry.second; });
  return rows;
}

// One of `shares` equal ranges of the rows.
std::span<const int32_t> EqualShare(std::span<const int32_t> rows, size_t share, size_t shares) {
  const size_t begin = rows.size() * share / shares;
  return rows.subspan(begin, rows.size() * (share + 1) / shares - begin);
}

std::span<const int32_t> ReplicaShare(const SamplerOptions& options,
                                      std::span<const int32_t> rows) {
  const auto [begin, end] = ReplicaRange(options, rows.size());
  return rows.subspan(begin, end - begin);
}

// Link prediction has no validation vertices: it validates on the embeddings of all of them.
bool TakesValidationVertices(const SamplerOptions& options, BatchKind kind) {
  return (kind == BatchKind::kValidation || kind == BatchKind::kValidationChunks) &&
         !options.trains_links();
}

bool PredictionSkipsNothing(const SamplerOptions& options) {
  return options.finished.empty() && options.predicted_type < 0;
}

std::vector<int32_t> PredictedRows(const GraphPart& graph, const SamplerOptions& options) {
  std::vector<int32_t> rows;
  if (PredictionSkipsNothing(options)) {
    rows.resize(graph.rows.size());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }
  const int type = options.predicted_type;
  const int32_t end = type < 0 ? graph.position_count() : options.types.starts[type + 1];
  for (int32_t vertex = type < 0 ? 0 : options.types.starts[type]; vertex < end; ++vertex) {
    const int32_t row = graph.RowOf(vertex);
    if (row >= 0 && (options.finished.empty() || !options.finished[vertex])) rows.push_back(row);
  }
  return rows;
}

}  // namespace

std::pair<size_t, size_t> ReplicaRange(const SamplerOptions& options, size_t count) {
  const std::vector<double>& shares = options.replica_shares;
  const auto start_of = [&](int replica) -> size_t {
    if (shares.empty() || replica == options.replicas) return count * replica / options.replicas;
    const double before = std::accumulate(shares.begin(), shares.begin() + replica, 0.0);
    return std::llround(std::min(before, 1.0) * count);
  };
  return {start_of(options.replica), start_of(options.replica + 1)};
}

bool EvaluatesEveryVertex(const SamplerOptions& options, BatchKind kind) {
  return !TakesValidationVertices(options, kind) && options.replicas == 1 &&
         PredictionSkipsNothing(options);
}

std::vector<int32_t> EvaluatedRows(const GraphPart& graph, const SamplerOptions& options,
                                   BatchKind kind) {
  const std::vector<int32_t> rows = TakesValidationVertices(options, kind)
                                        ? graph.validation_rows
                                        : PredictedRows(graph, options);
  const std::span share = ReplicaShare(options, rows);
  return {share.begin(), share.end()};
}

std::optional<LinkBatcher> MakeLinkBatcher(const GraphPart& graph, const SamplerOptions& options,
                                           FrontierExchange& exchange) {
  if (!options.trains_links()) return std::nullopt;
  return std::make_optional<LinkBatcher>(graph, options.types, options.links, exchange,
                                         options.seed, options.batch_size);
}

int64_t TrainingTargets::StepsPerEpoch() const {
  return (std::ssize(training_) - 1) / options_.batch_size + 1;
}

int64_t TrainingTargets::GlobalCount(int64_t step) const {
  return std::min(options_.batch_size, std::ssize(training_) - FirstOf(step));
}

std::vector<int32_t> TrainingTargets::Rows(int64_t step, int64_t micro_batch) {
  const int64_t epoch = step / StepsPerEpoch();
  if (std::exchange(epoch_, epoch) != epoch)
    epoch_rows_ = EpochRows(training_, options_.seed, epoch);
  const std::span of_replica =
      ReplicaShare(options_, std::span(epoch_rows_).subspan(FirstOf(step), GlobalCount(step)));
  std::vector<int32_t> owned;
  std::ranges::copy_if(EqualShare(of_replica, micro_batch, options_.micro_batches),
                       std::back_inserter(owned), [](int32_t row) { return row >= 0; });
  return owned;
}

}  // namespace cleave
