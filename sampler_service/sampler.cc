#include "sampler_service/sampler.h"

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "sampler_service/targets.h"

namespace cleave {

Sampler::Sampler(const GraphPart& graph, FrontierExchange& exchange, SamplerOptions options,
                 const Processor& processor, BuilderFactory make_builder, std::stop_token stop)
    : context_{graph, exchange, std::move(options), processor, std::move(make_builder)},
      stop_(std::move(stop)) {}

const Batch& Sampler::NextTraining() {
  if (context_.options.time.temporal) {
    if (timed_training_ == nullptr) timed_training_ = std::make_unique<TimedFeed>(context_);
    return timed_training_->Next(stop_);
  }
  if (training_ == nullptr) training_ = std::make_unique<TrainingFeed>(context_);
  return training_->Next(stop_);
}

const Batch& Sampler::NextChunk(BatchKind kind) {
  if (context_.graph.chunk_bounds.empty()) throw std::invalid_argument("this job has no chunks");
  std::unique_ptr<ChunkFeed>& feed =
      kind == BatchKind::kPredictionChunks ? prediction_chunks_ : validation_chunks_;
  if (feed == nullptr) feed = std::make_unique<ChunkFeed>(context_, kind);
  return feed->Next(stop_);
}

Batch Sampler::Evaluation(BatchKind kind) {
  const SamplerOptions& options = context_.options;
  BatchBuilder builder(context_);
  Batch batch(builder.stream(), EvaluatesEveryVertex(options, kind) ? 1 : options.layers());
  Draft draft{&batch, EvaluatedRows(context_.graph, options, kind)};
  builder.Build(kind, 0, {&draft, 1}, stop_);
  return batch;
}

void Sampler::BuildHalo(std::span<const int32_t> vertices, Batch& batch) {
  const GraphPart& graph = context_.graph;
  if (graph.parts() > 1) throw std::invalid_argument("a halo needs the graph in one part");
  Draft draft{&batch, {}};
  std::vector<bool> named(graph.position_count());
  for (const int32_t vertex : vertices) {
    if (vertex < 0 || vertex >= graph.position_count() || named[vertex]) {
      throw std::invalid_argument("vertex " + std::to_string(vertex) + " is unknown or repeated");
    }
    named[vertex] = true;
    draft.target_rows.push_back(graph.RowOf(vertex));
  }
  const std::scoped_lock lock(halo_mutex_);
  // A builder that has failed halfway is not used again.
  std::unique_ptr<BatchBuilder> builder = std::move(halo_builder_);
  if (builder == nullptr) builder = std::make_unique<BatchBuilder>(context_);
  builder->Build(BatchKind::kHalo, 0, {&draft, 1}, stop_);
  halo_builder_ = std::move(builder);
}

void Sampler::BuildAtTimes(std::span<const TimedVertex> targets, bool hides_held_out,
                           Batch& batch) {
  const GraphPart& graph = context_.graph;
  if (!context_.options.time.temporal) throw std::invalid_argument("this job is not temporal");
  for (const auto& [cutoff, vertex] : targets) {
    if (vertex >= 0 && vertex < graph.position_count() && graph.RowOf(vertex) >= 0) continue;
    throw std::invalid_argument("vertex " + std::to_string(vertex) + " is not in this part");
  }
  const std::scoped_lock lock(halo_mutex_);
  std::unique_ptr<TimedBuilder> builder = std::move(timed_builder_);
  if (builder == nullptr) builder = std::make_unique<TimedBuilder>(context_);
  builder->frontier().Start(targets);
  builder->Build(BatchKind::kAtTimes, timed_batches_++, {.held_out = hides_held_out}, batch, stop_);
  timed_builder_ = std::move(builder);
}

}  // namespace cleave
