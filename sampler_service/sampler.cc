#include "sampler_service/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/graph/waiting.h"
#include "sampler_service/host_lists.h"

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
  return [threads = processor.threads](const GraphPart& graph, const std::shared_ptr<Stream>&) {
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
      stop_(std::move(stop)) {
  for (const std::vector<int32_t>& fanouts : options_.fanouts_by_type) {
    fanouts_by_type_.emplace_back(MakeStream(processor), fanouts);
  }
}

const Batch& Sampler::NextTraining() {
  if (training_.prefetcher == nullptr) {
    const std::shared_ptr<Stream> stream = MakeStream(processor_);
    training_.builder = make_builder_(graph_, stream);
    if (options_.links.training != nullptr) {
      links_.emplace(graph_, options_.types, options_.links, options_.seed, options_.batch_size,
                     stream);
    }
    training_.prefetcher = std::make_unique<Prefetcher>(
        stream, layers(), (options_.steps - options_.first_step) * options_.pieces, options_.pace,
        std::bind_front(&Sampler::BuildTraining, this));
  }
  return training_.prefetcher->Next(stop_);
}

const Batch& Sampler::NextChunk(BatchKind kind) {
  if (graph_.sweep_bounds.empty()) throw std::invalid_argument("this job has no sweeps");
  Feed& feed = SweepOf(kind).feed;
  if (feed.prefetcher == nullptr) {
    const std::shared_ptr<Stream> stream = MakeStream(processor_);
    feed.builder = make_builder_(graph_, stream);
    feed.prefetcher = std::make_unique<Prefetcher>(
        stream, 1, Prefetcher::kEndless, PrefetchDepth(), std::bind_front(&Sampler::BuildSweep, this, kind));
  }
  return feed.prefetcher->Next(stop_);
}

Batch Sampler::Evaluation(BatchKind kind) {
  const bool validation = IsValidation(kind);
  const std::shared_ptr<Stream> stream = MakeStream(processor_);
  Batch batch(stream, !validation && PredictsAll() ? 1 : layers());
  Draft draft{&batch, EvaluatedRows(validation)};
  Build(*make_builder_(graph_, stream), kind, 0, {&draft, 1}, stop_);
  return batch;
}

void Sampler::BuildHalo(std::span<const int32_t> vertices, Batch& batch) {
  if (graph_.parts() > 1) throw std::invalid_argument("a halo needs the graph in one part");
  Draft draft{&batch, {}};
  std::vector<bool> named(graph_.position_count());
  for (const int32_t vertex : vertices) {
    if (vertex < 0 || vertex >= graph_.position_count() || named[vertex]) {
      throw std::invalid_argument("vertex " + std::to_string(vertex) + " is unknown or repeated");
    }
    named[vertex] = true;
    draft.target_rows.push_back(graph_.RowOf(vertex));
  }
  const std::scoped_lock lock(halo_mutex_);
  // A builder that has failed halfway is not used again.
  std::unique_ptr<FragmentBuilder> builder = std::move(halo_builder_);
  if (builder == nullptr) builder = make_builder_(graph_, MakeStream(processor_));
  Build(*builder, BatchKind::kHalo, 0, {&draft, 1}, stop_);
  halo_builder_ = std::move(builder);
}

std::vector<int32_t> Sampler::EvaluatedRows(bool validation) const {
  std::vector<int32_t> rows;
  if (validation) {
    rows = graph_.validation_rows;
  } else if (options_.finished.empty() && options_.predicted_type < 0) {
    rows.resize(graph_.rows.size());
    std::iota(rows.begin(), rows.end(), 0);
  } else {
    const int type = options_.predicted_type;
    const int32_t end = type < 0 ? graph_.position_count() : options_.types.starts[type + 1];
    for (int32_t vertex = type < 0 ? 0 : options_.types.starts[type]; vertex < end; ++vertex) {
      const int32_t row = graph_.RowOf(vertex);
      if (row >= 0 && (options_.finished.empty() || !options_.finished[vertex]))
        rows.push_back(row);
    }
  }
  const std::span share = ReplicasShare(rows);
  return {share.begin(), share.end()};
}

std::pair<size_t, size_t> Sampler::ReplicasShare(size_t count) const {
  const std::vector<double>& shares = options_.replica_shares;
  const auto start_of = [&](int replica) -> size_t {
    if (shares.empty() || replica == options_.replicas) return count * replica / options_.replicas;
    const double before = std::accumulate(shares.begin(), shares.begin() + replica, 0.0);
    return std::llround(std::min(before, 1.0) * count);
  };
  return {start_of(options_.replica), start_of(options_.replica + 1)};
}

std::span<const int32_t> Sampler::ReplicasShare(std::span<const int32_t> rows) const {
  const auto [begin, end] = ReplicasShare(rows.size());
  return rows.subspan(begin, end - begin);
}

void Sampler::BuildTraining(int64_t first, std::span<Batch> batches, const std::stop_token& stop) {
  const int64_t pieces = options_.pieces;
  first += options_.first_step * pieces;
  std::vector<Draft> drafts;
  for (int64_t index = first; Batch& batch : batches) {
    drafts.push_back({&batch, links_ ? LinkRows(index, batch, stop)
                                     : TargetRows(index / pieces, index % pieces, batch)});
    batch.more = ++index % pieces != 0;
  }
  Build(*training_.builder, BatchKind::kTraining, first, drafts, stop);
  for (Batch& batch : batches) {
    if (pieces > 1) CountEdgesOnce(batch);
    GroupByRelation(batch, /*training=*/true);
  }
}

void Sampler::BuildSweep(BatchKind kind, int64_t index, std::span<Batch> batches,
                         const std::stop_token& stop) {
  if (index == 0) MeasureHops(kind, batches.front(), stop);
  const Sweep& sweep = SweepOf(kind);
  const size_t runs = graph_.sweep_bounds.size() - 1;
  const int layer = static_cast<int>(index / runs % layers());
  Draft draft{batches.data(), RowsOfRun(index % runs, sweep.hops, 0, layers() - 1 - layer)};
  draft.batch->more = (index + 1) % runs != 0;
  Build(*sweep.feed.builder, kind, index, {&draft, 1}, stop);
}

// A search outward from the targets, in which the parts take each run together.
void Sampler::MeasureHops(BatchKind kind, Batch& scratch, const std::stop_token& stop) {
  Sweep& sweep = SweepOf(kind);
  const bool all = !IsValidation(kind) && PredictsAll();
  sweep.hops.assign(graph_.rows.size(), all ? 0 : kMaxLayers);
  if (all) return;
  for (const int32_t row : EvaluatedRows(IsValidation(kind))) sweep.hops[row] = 0;
  int64_t index = 0;  // Below those of the sweep's own batches.
  for (int hop = 0; hop + 1 < layers(); ++hop) {
    for (size_t run = 0; run + 1 < graph_.sweep_bounds.size(); ++run) {
      Draft draft{&scratch, RowsOfRun(run, sweep.hops, hop, hop)};
      Build(*sweep.feed.builder, kind, --index, {&draft, 1}, stop);
      for (const int32_t row : scratch.input_rows.ToHost()) {
        sweep.hops[row] = std::min<uint8_t>(sweep.hops[row], hop + 1);
      }
    }
  }
}

std::vector<int32_t> Sampler::RowsOfRun(size_t run, std::span<const uint8_t> hops, int least,
                                        int most) const {
  std::vector<int32_t> rows;
  for (int32_t vertex = graph_.sweep_bounds[run]; vertex < graph_.sweep_bounds[run + 1]; ++vertex) {
    const int32_t row = graph_.RowOf(vertex);
    if (row >= 0 && hops[row] >= least && hops[row] <= most) rows.push_back(row);
  }
  return rows;
}

std::vector<int32_t> Sampler::TargetRows(int64_t step, int64_t piece, Batch& batch) {
  const int64_t targets = std::ssize(graph_.training);
  const int64_t steps_per_epoch = (targets - 1) / options_.batch_size + 1;
  if (std::exchange(epoch_, step / steps_per_epoch) != step / steps_per_epoch) {
    epoch_rows_ = EpochRows(graph_, options_.seed, epoch_);
  }
  const int64_t first = step % steps_per_epoch * options_.batch_size;
  batch.global_targets = std::min(options_.batch_size, targets - first);
  const std::span replicas_rows =
      ReplicasShare(std::span(epoch_rows_).subspan(first, batch.global_targets));
  std::vector<int32_t> owned;
  std::ranges::copy_if(Share(replicas_rows, piece, options_.pieces), std::back_inserter(owned),
                       [](int32_t row) { return row >= 0; });
  return owned;
}

std::vector<int32_t> Sampler::LinkRows(int64_t step, Batch& batch, const std::stop_token& stop) {
  batch.global_targets = links_->Choose(step);
  const auto [begin, end] = ReplicasShare(batch.global_targets);
  const auto exchange = [&](std::span<const int32_t> remote, Fragment& fragment) {
    return Exchange({BatchKind::kTraining, step, layers()}, remote, fragment, stop);
  };
  return links_->Arrange(begin, end, exchange, batch.links);
}

std::vector<int32_t> Sampler::Exchange(const FrontierKey& key, std::span<const int32_t> remote,
                                       Fragment& fragment, const std::stop_token& stop) {
  const auto wanted = graph_.GroupByOwner(remote);
  const auto requested = exchange_.Exchange(key, wanted, stop);
  fragment.receive_counts = Sizes(wanted);
  fragment.send_counts = Sizes(requested);
  std::vector<int32_t> all;
  for (const auto& rows : requested) all.insert(all.end(), rows.begin(), rows.end());
  return all;
}

void Sampler::Draw(FragmentBuilder& builder, bool training, int layer) const {
  const int hop = layers() - 1 - layer;
  if (fanouts_by_type_.empty()) {
    builder.Draw(
        NeighborDraw(graph_, options_.model, training ? options_.fanouts[hop] : kAllNeighbors),
        options_.sampler);
    return;
  }
  Exclusions exclusions;
  if (options_.links.training != nullptr) exclusions.before = options_.links.training->before;
  if (training && links_) exclusions = links_->exclusions();
  builder.Draw(SelectiveDraw(graph_, options_.model, ReadsWeights(options_.sampler),
                             training ? fanouts_by_type_[hop].data() : nullptr, exclusions),
               options_.sampler);
}

void Sampler::GroupByRelation(Batch& batch, bool training) const {
  if (!options_.model.relational) return;
  const std::vector<int64_t> vertices = batch.vertex_ids.ToHost();
  for (int layer = 0; Fragment& fragment : batch.fragments) {
    cleave::GroupByRelation(options_.types, vertices, training && NeedsEdgesBySource(layer++),
                            fragment);
  }
}

// Pieces that share a vertex draw the same edges for it, and those are one sample.
void Sampler::CountEdgesOnce(Batch& piece) {
  drawn_for_.resize(layers() * graph_.rows.size());
  const std::vector<int32_t> rows = piece.input_rows.ToHost(0, piece.fragments[0].destinations);
  const int loops = options_.model.replaces_loops() ? 1 : 0;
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
  for (int layer = static_cast<int>(drafts.front().batch->fragments.size()) - 1; layer >= 0;
       --layer) {
    ThrowIfStopped(stop);
    for (int64_t index = first; Draft& draft : drafts) {
      draft.layer = layer;
      draft.random = NeighborRandom(options_.seed, index++ / options_.pieces, layer);
    }
    Draw(builder, training, layer);
    for (int64_t index = first; Draft& draft : drafts) {
      draft.requested = Exchange({kind, index++, layer}, draft.remote, draft.fragment(), stop);
    }
    builder.Number();
    if (training && NeedsEdgesBySource(layer) && !options_.model.relational) builder.Transpose();
    for (Draft& draft : drafts) {
      const Fragment& fragment = draft.fragment();
      draft.batch->sampled_edges +=
          fragment.sources.size() - (options_.model.replaces_loops() ? fragment.destinations : 0);
    }
  }
  builder.Finish();
  if (!training) GroupByRelation(*drafts.front().batch, /*training=*/false);
}

}  // namespace cleave
