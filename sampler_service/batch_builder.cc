#include "sampler_service/batch_builder.h"

#include <ranges>

#include "common/graph/limits.h"
#include "common/graph/waiting.h"

namespace cleave {
namespace {

std::vector<int64_t> CountsByPart(const FrontierExchange::RowsByPart& rows_by_part) {
  std::vector<int64_t> counts;
  for (const auto& rows : rows_by_part) counts.push_back(std::ssize(rows));
  return counts;
}

}  // namespace

BatchBuilder::BatchBuilder(const SamplerContext& context)
    : graph_(context.graph),
      exchange_(context.exchange),
      options_(context.options),
      stream_(MakeStream(context.processor)),
      builder_(context.make_builder(graph_, stream_)),
      vertex_type_starts_(stream_) {
  for (const std::vector<int32_t>& fanouts : options_.fanouts_by_type) {
    fanouts_by_type_.emplace_back(stream_, fanouts);
  }
  if (options_.needs.relational) vertex_type_starts_.Assign(options_.types.starts);
}

void BatchBuilder::Exclude(std::span<const std::pair<int32_t, int32_t>> pairs) {
  const auto destinations = std::views::keys(pairs);
  const auto sources = std::views::values(pairs);
  excluded_destinations_.Assign(std::vector(destinations.begin(), destinations.end()));
  excluded_sources_.Assign(std::vector(sources.begin(), sources.end()));
}

void BatchBuilder::Build(BatchKind kind, int64_t first, std::span<Draft> drafts,
                         const std::stop_token& stop) {
  for (Draft& draft : drafts) {
    draft.batch->sampled_edges = 0;
    draft.with_input_ids = options_.needs.input_ids && kind == BatchKind::kTraining;
  }
  builder_->Start(drafts);
  const auto layers = static_cast<int>(drafts.front().batch->fragments.size());
  for (int layer = layers - 1; layer >= 0; --layer) {
    ThrowIfStopped(stop);
    BuildLayer(kind, first, layer, drafts, stop);
  }
  builder_->Finish();
}

void BatchBuilder::BuildLayer(BatchKind kind, int64_t first, int layer, std::span<Draft> drafts,
                              const std::stop_token& stop) {
  const SamplerNeeds& needs = options_.needs;
  const bool training = kind == BatchKind::kTraining;
  for (int64_t index = first; Draft& draft : drafts) {
    draft.layer = layer;
    // Keyed by the step, so that its micro-batches sample what the whole batch would.
    draft.random = NeighborRandom(options_.seed, index++ / options_.micro_batches, layer);
  }
  SampleEdges(training, layer);
  for (int64_t index = first; Draft& draft : drafts) {
    draft.requested =
        ExchangeFrontier({kind, index++, layer}, draft.remote, draft.fragment(), stop);
  }
  builder_->NumberSources();
  for (Draft& draft : drafts) {
    const Fragment& fragment = draft.fragment();
    const int64_t added_loops = needs.replaces_self_loops ? fragment.destinations : 0;
    draft.batch->sampled_edges += fragment.sources.size() - added_loops;
  }
  if (needs.relational) {
    builder_->GroupByRelation({static_cast<int32_t>(options_.types.relations.size()),
                               options_.types.vertex_types(), vertex_type_starts_.data(),
                               needs.edge_ids});
  }
  if (training && (options_.learns_inputs || needs.NeedsEdgesBySource(layer))) {
    builder_->Transpose();
  }
}

void BatchBuilder::SampleEdges(bool training, int layer) {
  const int hop = options_.layers() - 1 - layer;
  if (fanouts_by_type_.empty()) {
    const int fanout = training ? options_.fanouts[hop] : kAllNeighbors;
    builder_->Sample(NeighborSampling(graph_, options_.needs, fanout), options_.sampler);
    return;
  }
  const int32_t* fanouts = training ? fanouts_by_type_[hop].data() : nullptr;
  builder_->Sample(
      SelectiveSampling(
          graph_, options_.needs, ReadsWeights(options_.sampler), fanouts,
          {excluded_destinations_.data(), excluded_sources_.data(), excluded_sources_.size()}),
      options_.sampler);
}

std::vector<int32_t> BatchBuilder::ExchangeFrontier(const FrontierKey& key,
                                                    std::span<const int32_t> remote,
                                                    Fragment& fragment,
                                                    const std::stop_token& stop) {
  const auto wanted = graph_.GroupByOwner(remote);
  const auto requested = exchange_.Exchange(key, wanted, stop);
  fragment.receive_counts = CountsByPart(wanted);
  fragment.send_counts = CountsByPart(requested);
  std::vector<int32_t> all;
  for (const auto& rows : requested) all.insert(all.end(), rows.begin(), rows.end());
  return all;
}

}  // namespace cleave
