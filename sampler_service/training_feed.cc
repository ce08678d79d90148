#include "sampler_service/training_feed.h"

#include <functional>

#include "common/graph/sort_distinct.h"

namespace cleave {
namespace {

// The source number of each of a batch's `ends`, as LinkBatcher::NumberEnds. `local` gets the rows
// of the local ones. `exchange` is as BatchBuilder::ExchangeFrontier.
std::vector<int32_t> NumberLinkEnds(const GraphPart& graph, std::span<const TimedVertex> ends,
                                    const auto& exchange, Fragment& fragment,
                                    std::vector<int32_t>& local) {
  std::vector<int32_t> remote;
  for (const TimedVertex& end : ends) {
    const int32_t row = graph.RowOf(end.vertex);
    (row >= 0 ? local : remote).push_back(row >= 0 ? row : graph.PositionOf(end.vertex));
  }
  SortDistinct(remote);
  std::vector<int32_t> requested = exchange(remote);
  local.insert(local.end(), requested.begin(), requested.end());
  SortDistinct(local);
  fragment.local_sources = static_cast<int32_t>(local.size());
  fragment.remote_sources = static_cast<int32_t>(remote.size());

  const auto place = [](const std::vector<int32_t>& sorted, int32_t value) {
    return static_cast<int32_t>(std::ranges::lower_bound(sorted, value) - sorted.begin());
  };
  for (int32_t& row : requested) row = place(local, row);
  fragment.send_rows.Assign(requested);
  std::vector<int32_t> numbers;
  numbers.reserve(ends.size());
  for (const TimedVertex& end : ends) {
    const int32_t row = graph.RowOf(end.vertex);
    numbers.push_back(row >= 0
                          ? place(local, row)
                          : fragment.local_sources + place(remote, graph.PositionOf(end.vertex)));
  }
  return numbers;
}

// How many edges were sampled for each destination, without added self-loops and roots.
std::vector<int64_t> SampleSizes(const Fragment& fragment, const SamplerOptions& options) {
  const std::vector<int64_t> offsets = fragment.offsets.ToHost();
  const std::vector<int32_t> list_destinations = fragment.list_destinations.ToHost();
  const bool relational = options.needs.relational;
  const int64_t lists =
      relational ? fragment.run_starts[options.types.relations.size()] : fragment.destinations;
  std::vector<int64_t> sizes(fragment.destinations, options.needs.replaces_self_loops ? -1 : 0);
  for (int64_t list = 0; list < lists; ++list) {
    sizes[relational ? list_destinations[list] : list] += offsets[list + 1] - offsets[list];
  }
  return sizes;
}

}  // namespace

TrainingFeed::TrainingFeed(const SamplerContext& context)
    : graph_(context.graph),
      options_(context.options),
      builder_(context),
      targets_(graph_.training, options_),
      links_(MakeLinkBatcher(graph_, options_, context.exchange)),
      prefetcher_(builder_.stream(), options_.layers(),
                  (options_.steps - options_.first_step) * options_.micro_batches,
                  options_.prefetch, std::bind_front(&TrainingFeed::Fill, this)) {}

void TrainingFeed::Fill(int64_t first, std::span<Batch> batches, const std::stop_token& stop) {
  first += options_.first_step * options_.micro_batches;
  std::vector<Draft> drafts;
  for (int64_t index = first; Batch& batch : batches) {
    drafts.push_back(
        {&batch, links_ ? ChooseLinks(index, batch, stop) : ChooseVertices(index, batch)});
    batch.more = ++index % options_.micro_batches != 0;
  }
  builder_.Build(BatchKind::kTraining, first, drafts, stop);
  if (options_.micro_batches == 1) return;
  for (Batch& batch : batches) DiscountRepeatedEdges(batch);
}

std::vector<int32_t> TrainingFeed::ChooseVertices(int64_t index, Batch& batch) {
  const int64_t step = index / options_.micro_batches;
  batch.global_targets = targets_.GlobalCount(step);
  return targets_.Rows(step, index % options_.micro_batches);
}

std::vector<int32_t> TrainingFeed::ChooseLinks(int64_t step, Batch& batch,
                                               const std::stop_token& stop) {
  batch.global_targets = links_->Choose(step, stop);
  builder_.Exclude(links_->excluded_pairs());
  const auto [begin, end] = ReplicaRange(options_, batch.global_targets);
  // The target edges are exchanged as one more layer, above the last.
  const FrontierKey key = {BatchKind::kTraining, step, options_.layers()};
  std::vector<int32_t> rows;
  const auto number = [&](std::span<const TimedVertex> ends, Fragment& fragment) {
    const auto exchange = [&](std::span<const int32_t> remote) {
      return builder_.ExchangeFrontier(key, remote, fragment, stop);
    };
    return NumberLinkEnds(graph_, ends, exchange, fragment, rows);
  };
  links_->Arrange(begin, end, number, batch.links);
  return rows;
}

// Micro-batches that share a vertex sample the same edges for it, which the step counts once.
void TrainingFeed::DiscountRepeatedEdges(Batch& micro_batch) {
  sampled_for_.resize(options_.layers() * graph_.rows.size());
  const std::vector<int32_t> rows =
      micro_batch.input_rows.ToHost(0, micro_batch.fragments[0].destinations);
  for (int layer = 0; layer < options_.layers(); ++layer) {
    const std::vector<int64_t> sizes = SampleSizes(micro_batch.fragments[layer], options_);
    for (size_t i = 0; i < sizes.size(); ++i) {
      auto repeated = sampled_for_[layer * graph_.rows.size() + rows[i]];
      if (repeated) micro_batch.sampled_edges -= sizes[i];
      repeated = true;
    }
  }
  if (!micro_batch.more) sampled_for_.clear();
}

}  // namespace cleave
