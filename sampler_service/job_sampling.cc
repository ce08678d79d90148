#include "sampler_service/job_sampling.h"

#include "common/job/dataset_view.h"
#include "common/job/edge_types.h"
#include "common/job/job_config.h"
#include "common/job/link_config.h"
#include "common/job/model_config.h"
#include "common/job/task_config.h"

namespace cleave {
namespace {

std::vector<std::vector<int32_t>> FanoutsByType(const v1::JobConfig& config,
                                                const v1::Dataset& dataset) {
  if (!DrawsSelectively(config)) return {};
  std::vector<std::vector<int32_t>> fanouts(config.model().layers());
  for (int hop = 0; hop < config.model().layers(); ++hop) {
    fanouts[hop] = FanoutsAt(config.sampler(), dataset, hop);
  }
  return fanouts;
}

}  // namespace

JobSampling::JobSampling(const v1::Assignment& assignment, const std::stop_token& stop)
    : assignment_(assignment),
      config_(assignment.config()),
      dataset_(assignment.dataset()),
      store_(assignment.store(), stop),
      graph_(store_, dataset_) {
  // Inference may use what a job drew for testing, but not give away what the files hold out.
  // Weights from before that rule were trained without it.
  const bool given = !dataset_.encoders().edge_split().empty() && PredictsLinks(config_) &&
                     SplitRuleOf(config_, dataset_) == EdgeSplit::Rule::kStored;
  if (TrainsLinks(config_) || given) split_ = graph_.ReadEdgeSplit(config_);
}

PartOptions JobSampling::OptionsOfPart() const {
  const LayerSpec model = LayerSpecOf(config_.model());
  const int parts = assignment_.layout().parts();
  PartOptions options{
      .part = assignment_.rank() % parts,
      .parts = parts,
      .model = model,
      .with_weights = model.weighs_edges || ReadsWeights(SamplerNamed(config_.sampler().type())),
      .chunk_size = assignment_.memory().chunk_size(),
      .with_types = DrawsSelectively(config_) && dataset_.edge_types_size() > 1,
      .with_times = split_ && split_->temporal(),
      .split = split_ ? &*split_ : nullptr};
  for (const v1::EdgeType& edges : dataset_.edge_types()) options.self_loops += edges.self_loops();
  return options;
}

void JobSampling::Recount(VertexTable& vertices) {
  const PartOptions options = OptionsOfPart();
  const bool sums_weights = options.model.weighs_edges && options.model.weighs_by_degree();
  if (options.split == nullptr && !sums_weights) return;
  std::ranges::fill(vertices.degrees, 0);
  vertices.weighted_degrees.resize(sums_weights ? vertices.size() : 0);
  graph_.Edges(sums_weights)([&](const TypedEdge& edge) {
    if (edge.IsHeldOut() || edge.source == edge.destination) return;
    if (split_ && !split_->CarriesMessages(edge)) return;
    ++vertices.degrees[edge.destination];
    if (sums_weights) vertices.weighted_degrees[edge.destination] += edge.weight;
  });
}

GraphPart JobSampling::LoadPart(const Processor& processor) {
  const v1::LayoutKey& layout = assignment_.layout();
  PartOptions options = OptionsOfPart();
  if (assignment_.has_memory()) {
    options.room = DeviceBudget::On(processor, assignment_.memory().topology_bytes());
  }
  VertexTable vertices = graph_.ReadVertices(layout, TargetType(config_, dataset_));
  Recount(vertices);
  GraphPart graph(processor, vertices, options, [&](const TakeTopology& take) {
    graph_.ReadTopology(layout, options.part, {options.with_weights, options.with_times}, take);
  });
  vertices = {};
  ReleaseFreedMemory();
  return graph;
}

std::string JobSampling::Variant() const {
  const PartOptions options = OptionsOfPart();
  const LayerSpec& layer = options.model;
  return absl::StrCat(
      layer.replaces_loops(), layer.weighs_by_degree(), layer.weighs_edges, options.with_weights,
      options.with_types, options.with_times, options.split != nullptr, dataset_.has_encoders(),
      " ", dataset_.encoders().trained_before(), " ", TargetType(config_, dataset_), " ",
      config_.link().SerializeAsString(), " ", assignment_.memory().SerializeAsString());
}

SamplerOptions JobSampling::Options() {
  const int parts = assignment_.layout().parts();
  const auto& shares = assignment_.replica_shares();
  SamplerOptions options{
      .model = LayerSpecOf(config_.model()),
      .fanouts = {config_.sampler().fanouts().begin(), config_.sampler().fanouts().end()},
      .seed = config_.train().seed(),
      .batch_size = config_.train().batch_size(),
      .steps = TotalSteps(config_, dataset_),
      .replica = assignment_.rank() / parts,
      .replicas = config_.parallel().workers() / parts,
      .first_step = assignment_.first_step(),
      .sampler = SamplerNamed(config_.sampler().type()),
      .pieces = MicroBatchesOf(assignment_),
      .pace = PrefetchDepthOf(assignment_),
      .replica_shares = {shares.begin(), shares.end()},
      .finished = store_.ReadFinished(assignment_),
      .types = split_ ? split_->types() : TypesOf(dataset_),
      .fanouts_by_type = FanoutsByType(config_, dataset_),
      .predicted_type = dataset_.vertex_types_size() > 1 ? TargetType(config_, dataset_) : -1,
      .learns_inputs = LearnsInputs(config_, dataset_)};
  if (!TrainsLinks(config_)) return options;
  const auto training = std::make_shared<TrainingEdges>(*split_, graph_.Edges());
  const int64_t steps = StepsPerEpoch(config_, dataset_);
  // Whole batches fill the job's steps only if the dataset's description gave the true count.
  const bool whole_batches = split_->rule() == EdgeSplit::Rule::kStored &&
                             (std::ssize(training->edges) - 1) / options.batch_size + 1 == steps;
  options.links = {training, config_.link().negatives(), whole_batches ? 0 : steps};
  return options;
}

}  // namespace cleave
