#include "sampler_service/timed/timed_feed.h"

#include <functional>

namespace cleave {
namespace {

std::vector<GraphPart::Target> NumberedTrainingTargets(const GraphPart& graph,
                                                       const TimedTargets* targets) {
  std::vector<GraphPart::Target> training;
  for (int32_t number = 0; targets != nullptr && number < targets->size(); ++number) {
    if (targets->splits[number] != Split::kTrain) continue;
    training.push_back({number, graph.RowOf(targets->vertices[number].vertex) >= 0 ? number : -1});
  }
  return training;
}

}  // namespace

TimedFeed::TimedFeed(const SamplerContext& context)
    : options_(context.options),
      stream_(MakeStream(context.processor)),
      builder_(context),
      training_(NumberedTrainingTargets(context.graph, options_.time.targets.get())),
      targets_(training_, options_),
      links_(MakeLinkBatcher(context.graph, options_, context.exchange)),
      prefetcher_(stream_, options_.layers(),
                  (options_.steps - options_.first_step) * options_.micro_batches,
                  options_.prefetch, std::bind_front(&TimedFeed::Fill, this)) {}

void TimedFeed::Fill(int64_t first, std::span<Batch> batches, const std::stop_token& stop) {
  for (int64_t index = first + options_.first_step * options_.micro_batches;
       Batch& batch : batches) {
    if (links_) {
      ChooseLinks(index, batch, stop);
    } else {
      ChooseVertices(index, batch);
    }
    builder_.Build(BatchKind::kTraining, index, hidden_, batch, stop);
    batch.more = ++index % options_.micro_batches != 0;
  }
  stream_->Synchronize();
}

void TimedFeed::ChooseVertices(int64_t index, Batch& batch) {
  const int64_t step = index / options_.micro_batches;
  batch.global_targets = targets_.GlobalCount(step);
  const std::vector<int32_t> numbers = targets_.Rows(step, index % options_.micro_batches);
  std::vector<TimedVertex> chosen;
  chosen.reserve(numbers.size());
  for (const int32_t number : numbers) chosen.push_back(options_.time.targets->vertices[number]);
  batch.target_numbers.Assign(numbers);
  builder_.frontier().Start(chosen);
}

void TimedFeed::ChooseLinks(int64_t step, Batch& batch, const std::stop_token& stop) {
  batch.global_targets = links_->Choose(step, stop);
  hidden_.pairs = links_->excluded_pairs();
  hidden_.pairs_have_times = options_.links.training->has_one_time();
  const auto [begin, end] = ReplicaRange(options_, batch.global_targets);
  TimedFrontier& frontier = builder_.frontier();
  const auto number = [&](std::span<const TimedVertex> ends, Fragment& fragment) {
    frontier.Start({});
    frontier.Begin(std::ssize(ends), /*ignores_cutoffs=*/false);
    std::vector<int32_t> numbers;
    numbers.reserve(ends.size());
    for (const TimedVertex& own : ends) numbers.push_back(frontier.NumberOf(own));
    // The target edges are exchanged as one more layer, above the last.
    frontier.End({BatchKind::kTraining, step, options_.layers()}, numbers, fragment, stop);
    return numbers;
  };
  links_->Arrange(begin, end, number, batch.links);
}

}  // namespace cleave
