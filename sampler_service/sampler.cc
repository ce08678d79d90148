#include "sampler_service/sampler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/graph/waiting.h"

namespace cleave {
namespace {

// The graph's training vertices in an epoch's order, each as this part's row or -1.
std::vector<int32_t> EpochRows(const GraphPart& graph, int64_t seed, int64_t epoch) {
  const KeyedRandom random = BatchOrderRandom(seed, epoch);
  // For one generator, With is one-to-one, so no two keys tie.
  std::vector<std::pair<uint64_t, int32_t>> keyed;
  keyed.reserve(graph.training.size());
  for (const auto& target : graph.training) {
    keyed.emplace_back(random.With(target.vertex).key(), target.row);
  }
  std::ranges::sort(keyed);
  std::vector<int32_t> rows(keyed.size());
  std::ranges::transform(keyed, rows.begin(), [](const auto& entry) { return entry.second; });
  return rows;
}

// One of `shares` equal runs of the rows.
std::span<const int32_t> Share(std::span<const int32_t> rows, size_t share, size_t shares) {
  const size_t begin = rows.size() * share / shares;
  return rows.subspan(begin, rows.size() * (share + 1) / shares - begin);
}

FrontierExchange::RowsByPart GroupByOwner(const GraphPart& graph,
                                          std::span<const int32_t> sorted_positions) {
  FrontierExchange::RowsByPart rows(graph.parts());
  int owner = 0;
  for (const int32_t position : sorted_positions) {
    while (position >= graph.part_starts[owner + 1]) ++owner;
    rows[owner].push_back(position - graph.part_starts[owner]);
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
  if (training_.prefetcher == nullptr) {
    const std::shared_ptr<Memory> memory = MakeMemory(processor_);
    training_.builder = make_builder_(graph_, memory);
    training_.prefetcher = std::make_unique<Prefetcher>(
        memory, layers(), (options_.steps - options_.first_step) * options_.pieces, options_.pace,
        std::bind_front(&Sampler::BuildTraining, this));
  }
  return training_.prefetcher->Next(stop_);
}

const Batch& Sampler::NextSweep() {
  if (graph_.sweep_bounds.empty()) throw std::invalid_argument("this job has no sweeps");
  if (sweep_.prefetcher == nullptr) {
    const std::shared_ptr<Memory> memory = MakeMemory(processor_);
    sweep_.builder = make_builder_(graph_, memory);
    sweep_.prefetcher = std::make_unique<Prefetcher>(memory, 1, Prefetcher::kEndless, Pace(),
                                                     std::bind_front(&Sampler::BuildSweep, this));
  }
  return sweep_.prefetcher->Next(stop_);
}

Batch Sampler::Evaluation(BatchKind kind) {
  std::vector<int32_t> rows = graph_.validation_rows;
  if (kind == BatchKind::kPrediction) {
    rows.resize(graph_.rows.size());
    std::iota(rows.begin(), rows.end(), 0);
  }
  const std::span share = Share(rows, options_.replica, options_.replicas);
  const std::shared_ptr<Memory> memory = MakeMemory(processor_);
  Batch batch(memory, layers());
  Draft draft{&batch, {share.begin(), share.end()}};
  Build(*make_builder_(graph_, memory), kind, 0, {&draft, 1}, stop_);
  return batch;
}

void Sampler::BuildTraining(int64_t first, std::span<Batch> batches, const std::stop_token& stop) {
  const int64_t pieces = options_.pieces;
  first += options_.first_step * pieces;
  std::vector<Draft> drafts;
  for (int64_t index = first; Batch& batch : batches) {
    drafts.push_back({&batch, TargetRows(index / pieces, index % pieces, batch)});
    batch.more = ++index % pieces != 0;
  }
  Build(*training_.builder, BatchKind::kTraining, first, drafts, stop);
  if (pieces == 1) return;
  for (Batch& batch : batches) CountEdgesOnce(batch);
}

void Sampler::BuildSweep(int64_t index, std::span<Batch> batches, const std::stop_token& stop) {
  const std::vector<int32_t>& bounds = graph_.sweep_bounds;
  const size_t run = index % (bounds.size() - 1);
  Draft draft{batches.data(), graph_.RowsAmong(bounds[run], bounds[run + 1])};
  draft.batch->more = run + 2 < bounds.size();
  Build(*sweep_.builder, BatchKind::kSweep, index, {&draft, 1}, stop);
}

std::vector<int32_t> Sampler::TargetRows(int64_t step, int64_t piece, Batch& batch) {
  const int64_t targets = std::ssize(graph_.training);
  const int64_t steps_per_epoch = (targets - 1) / options_.batch_size + 1;
  if (std::exchange(epoch_, step / steps_per_epoch) != step / steps_per_epoch) {
    epoch_rows_ = EpochRows(graph_, options_.seed, epoch_);
  }
  const int64_t first = step % steps_per_epoch * options_.batch_size;
  batch.global_targets = std::min(options_.batch_size, targets - first);
  const std::span replicas_rows = Share(std::span(epoch_rows_).subspan(first, batch.global_targets),
                                        options_.replica, options_.replicas);
  std::vector<int32_t> owned;
  std::ranges::copy_if(Share(replicas_rows, piece, options_.pieces), std::back_inserter(owned),
                       [](int32_t row) { return row >= 0; });
  return owned;
}

// Pieces that share a vertex draw the same edges for it, and those are one sample.
void Sampler::CountEdgesOnce(Batch& piece) {
  drawn_for_.resize(layers() * graph_.rows.size());
  const std::vector<int32_t> rows = piece.input_rows.ToHost(0, piece.fragments[0].destinations);
  const int loops = ReplacesLoops(options_.model) ? 1 : 0;
  for (int layer = 0; layer < layers(); ++layer) {
    const std::vector<int64_t> offsets = piece.fragments[layer].offsets.ToHost();
    for (size_t i = 0; i + 1 < offsets.size(); ++i) {
      auto drawn = drawn_for_[layer * graph_.rows.size() + rows[i]];
      if (drawn) piece.sampled_edges -= offsets[i + 1] - offsets[i] - loops;
      drawn = true;
    }
  }
  if (!piece.more) drawn_for_.clear();
}

void Sampler::Build(FragmentBuilder& builder, BatchKind kind, int64_t first,
                    std::span<Draft> drafts, const std::stop_token& stop) {
  const bool training = kind == BatchKind::kTraining;
  for (Draft& draft : drafts) draft.batch->sampled_edges = 0;
  builder.Start(drafts);
  for (int layer = kind == BatchKind::kSweep ? 0 : layers() - 1; layer >= 0; --layer) {
    ThrowIfStopped(stop);
    for (int64_t index = first; Draft& draft : drafts) {
      draft.layer = layer;
      draft.random = NeighborRandom(options_.seed, index++ / options_.pieces, layer);
    }
    const NeighborDraw draw(graph_, options_.model,
                            training ? options_.fanouts[layers() - 1 - layer] : kAllNeighbors);
    builder.Draw(draw, options_.sampler);
    for (int64_t index = first; Draft& draft : drafts) {
      Fragment& fragment = draft.fragment();
      const auto wanted = GroupByOwner(graph_, draft.remote);
      const auto requested = exchange_.Exchange({kind, index++, layer}, wanted, stop);
      fragment.receive_counts = Sizes(wanted);
      fragment.send_counts = Sizes(requested);
      draft.requested.clear();
      for (const auto& rows : requested) {
        draft.requested.insert(draft.requested.end(), rows.begin(), rows.end());
      }
    }
    builder.Number();
    if (training && NeedsEdgesBySource(options_.model, layer)) builder.Transpose();
    for (Draft& draft : drafts) {
      const Fragment& fragment = draft.fragment();
      draft.batch->sampled_edges +=
          fragment.sources.size() - int64_t{draw.loops()} * fragment.destinations;
    }
  }
  builder.Finish();
}

}  // namespace cleave
