#include "sampler_service/sampler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/graph/waiting.h"

namespace cleave {
namespace {

// The graph's training vertices in an epoch's order, each as this part's row or -1.
std::vector<int32_t> EpochRows(const GraphPart& graph, int64_t seed, int64_t epoch) {
  const KeyedRandom random = KeyedRandom(seed, Purpose::kBatchOrder).With(epoch);
  // For one generator, With is one-to-one, so no two keys tie.
  std::vector<std::pair<uint64_t, int32_t>> keyed;
  keyed.reserve(graph.training.size());
  for (const auto& target : graph.training) {
    keyed.emplace_back(random.With(target.vertex_id).key(), target.row);
  }
  std::ranges::sort(keyed);
  std::vector<int32_t> rows(keyed.size());
  std::ranges::transform(keyed, rows.begin(), [](const auto& entry) { return entry.second; });
  return rows;
}

std::span<const int32_t> ReplicaShare(std::span<const int32_t> rows,
                                      const SamplerOptions& options) {
  const size_t begin = rows.size() * options.replica / options.replicas;
  const size_t end = rows.size() * (options.replica + 1) / options.replicas;
  return rows.subspan(begin, end - begin);
}

FrontierExchange::RowsByPart GroupByOwner(const GraphPart& graph,
                                          std::span<const int64_t> sorted_positions) {
  FrontierExchange::RowsByPart rows(graph.parts());
  int owner = 0;
  for (const int64_t position : sorted_positions) {
    while (position >= graph.part_starts[owner + 1]) ++owner;
    rows[owner].push_back(static_cast<int32_t>(position - graph.part_starts[owner]));
  }
  return rows;
}

std::vector<int64_t> Sizes(const FrontierExchange::RowsByPart& rows_by_part) {
  std::vector<int64_t> sizes;
  for (const auto& rows : rows_by_part) sizes.push_back(std::ssize(rows));
  return sizes;
}

}  // namespace

BuilderFactory BuildersFor(const Processor& processor) {
#ifdef CLEAVE_WITH_CUDA
  if (processor.is_gpu()) return MakeCudaBuilder;
#endif
  return [threads = processor.threads](const GraphPart& graph, const std::shared_ptr<Memory>&) {
    return MakeCpuBuilder(graph, threads);
  };
}

Sampler::Sampler(const GraphPart& graph, FrontierExchange& exchange, SamplerOptions options,
                 const Processor& processor, BuilderFactory make_builder, std::stop_token stop)
    : graph_(graph),
      exchange_(exchange),
      options_(std::move(options)),
      processor_(processor),
      make_builder_(std::move(make_builder)),
      stop_(std::move(stop)) {}

const Batch& Sampler::NextTraining() {
  if (prefetcher_ == nullptr) {
    const std::shared_ptr<Memory> memory = MakeMemory(processor_);
    training_builder_ = make_builder_(graph_, memory);
    prefetcher_ =
        std::make_unique<Prefetcher>(memory, layers(), options_.steps - options_.first_step,
                                     std::bind_front(&Sampler::BuildTraining, this));
  }
  return prefetcher_->Next(stop_);
}

Batch Sampler::Evaluation(BatchKind kind) {
  std::vector<int32_t> rows = graph_.validation_rows;
  if (kind == BatchKind::kPrediction) {
    rows.resize(graph_.vertex_ids.size());
    std::iota(rows.begin(), rows.end(), 0);
  }
  const std::shared_ptr<Memory> memory = MakeMemory(processor_);
  Batch batch(memory, layers());
  Build(*make_builder_(graph_, memory), kind, 0, ReplicaShare(rows, options_), batch, stop_);
  return batch;
}

void Sampler::BuildTraining(int64_t index, Batch& batch, const std::stop_token& stop) {
  const int64_t step = options_.first_step + index;
  const int64_t targets = std::ssize(graph_.training);
  const int64_t steps_per_epoch = (targets - 1) / options_.batch_size + 1;
  const int64_t first = step % steps_per_epoch * options_.batch_size;
  if (first == 0 || index == 0)
    epoch_rows_ = EpochRows(graph_, options_.seed, step / steps_per_epoch);
  batch.global_targets = std::min(options_.batch_size, targets - first);

  std::vector<int32_t> owned;
  std::ranges::copy_if(
      ReplicaShare(std::span(epoch_rows_).subspan(first, batch.global_targets), options_),
      std::back_inserter(owned), [](int32_t row) { return row >= 0; });
  Build(*training_builder_, BatchKind::kTraining, step, owned, batch, stop);
}

void Sampler::Build(FragmentBuilder& builder, BatchKind kind, int64_t step,
                    std::span<const int32_t> target_rows, Batch& batch,
                    const std::stop_token& stop) {
  const bool training = kind == BatchKind::kTraining;
  batch.sampled_edges = 0;
  builder.Start(target_rows);
  for (int layer = layers() - 1; layer >= 0; --layer) {
    ThrowIfStopped(stop);
    Fragment& fragment = batch.fragments[layer];
    constexpr int kVertexType = 0;
    const NeighborDraw draw(
        graph_, options_.model,
        KeyedRandom(options_.seed, Purpose::kNeighbors).With(step).With(layer).With(kVertexType),
        training ? options_.fanouts[layers() - 1 - layer] : kAllNeighbors);
    const auto wanted = GroupByOwner(graph_, builder.Draw(draw, fragment));
    const auto requested = exchange_.Exchange({kind, step, layer}, wanted, stop);
    fragment.receive_counts = Sizes(wanted);
    fragment.send_counts = Sizes(requested);

    std::vector<int32_t> requested_rows;
    for (const auto& rows : requested) {
      requested_rows.insert(requested_rows.end(), rows.begin(), rows.end());
    }
    builder.Number(requested_rows, fragment);
    if (training && NeedsEdgesBySource(options_.model, layer)) builder.Transpose(fragment);
    batch.sampled_edges +=
        fragment.sources.size() - (ReplacesLoops(options_.model) ? fragment.destinations : 0);
  }
  builder.Finish(batch);
}

}  // namespace cleave
