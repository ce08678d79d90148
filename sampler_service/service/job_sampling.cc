#include "sampler_service/service/job_sampling.h"

#include <algorithm>
#include <memory>

#include "common/job/dataset_view.h"
#include "common/job/recommendations.h"
#include "common/rpc/attempt_calls.h"
#include "sampler_service/timed/time_order.h"

namespace cleave {
namespace {

// Inference may use the edges that training held out by itself, but must not give away those that
// the user's files hold out. A model whose encoders record no split was trained without that rule.
bool HidesHeldOutPairs(const JobPlan& job, const v1::Dataset& dataset) {
  if (!job.links) return false;
  if (job.labels_edges()) return true;  // A held-out label must not reach a message.
  return job.trains() || (job.links->split_rule == EdgeSplit::Rule::kStored &&
                          !dataset.encoders().edge_split().empty());
}

}  // namespace

JobSampling::JobSampling(const v1::Assignment& assignment, const JobPlan& job,
                         const std::stop_token& stop)
    : assignment_(assignment),
      job_(job),
      dataset_(assignment.dataset()),
      store_(assignment.store(), stop),
      graph_(store_, dataset_) {
  if (HidesHeldOutPairs(job, dataset_)) split_ = graph_.ReadEdgeSplit(job);
}

PartOptions JobSampling::OptionsOfPart() const {
  const int parts = assignment_.layout().parts();
  // Elsewhere the cut-offs alone hide held-out edges from training.
  const EdgeColumnSet columns = job_.sampling.edge_columns.With<edge_column::StoredSplit>(
      split_ && split_->shares_history() && split_->mixes_times() && job_.trains());
  PartOptions options{.part = assignment_.rank() % parts,
                      .parts = parts,
                      .needs = job_.model.Needs(),
                      .columns = columns,
                      .chunk_size = assignment_.memory().chunk_size(),
                      .split = split_ && !job_.sampling.temporal ? &*split_ : nullptr};
  for (const v1::EdgeType& edges : dataset_.edge_types()) options.self_loops += edges.self_loops();
  return options;
}

GraphPartVariant JobSampling::Variant() const {
  const PartOptions options = OptionsOfPart();
  return {.replaces_self_loops = options.needs.replaces_self_loops,
          .degree_normalized = options.needs.degree_normalized,
          .edge_weights = options.needs.edge_weights,
          .columns = options.HeldColumns(),
          .target_type = job_.target_type,
          .memory_plan = assignment_.memory().SerializeAsString(),
          .has_edge_split = split_.has_value(),
          .has_encoders = dataset_.has_encoders(),
          .trained_before = dataset_.encoders().trained_before(),
          .link_config = assignment_.config().link().SerializeAsString(),
          .labelled_edge_type = job_.links ? job_.links->labelled_type : -1,
          .temporal = job_.sampling.temporal,
          .shares_history = split_ && split_->shares_history()};
}

void JobSampling::RecountDegrees(VertexTable& vertices) {
  const SamplerNeeds needs = job_.model.Needs();
  const bool sums_weights = needs.edge_weights && needs.degree_normalized;
  if (!split_ && !sums_weights) return;
  std::ranges::fill(vertices.degrees, 0);
  vertices.weighted_degrees.resize(sums_weights ? vertices.size() : 0);
  graph_.Edges(sums_weights)([&](const TypedEdge& edge) {
    if (edge.source == edge.destination) return;
    if (split_ ? !split_->CarriesMessages(edge) : edge.IsHeldOut()) return;
    ++vertices.degrees[edge.destination];
    if (sums_weights) vertices.weighted_degrees[edge.destination] += edge.weight;
  });
}

void JobSampling::ReadEdges(const VertexTable& vertices, const PartOptions& options,
                            const TakeTopology& take) {
  const v1::LayoutKey& layout = assignment_.layout();
  if (!job_.sampling.temporal) {
    // An edge task's split holds out only edges with labels.
    graph_.ReadTopology(layout, options.part,
                        options.columns.With<edge_column::Label>(job_.labels_edges()), take);
    return;
  }
  const auto scan = [&](bool held_out, const TakeEdge& take_edge) {
    graph_.ScanPart(layout, options.part, vertices, held_out, take_edge,
                    options.columns.Has<edge_column::Weight>());
  };
  ReadInTimeOrder(scan, vertices, options.part, graph_.ReadVertexTimes(),
                  split_ ? &*split_ : nullptr, take);
}

GraphPart JobSampling::LoadPart(const Processor& device) {
  const Processor processor = job_.sampling.temporal ? Processor() : device;
  PartOptions options = OptionsOfPart();
  if (assignment_.has_memory()) {
    options.budget = DeviceBudget::On(processor, assignment_.memory().topology_bytes());
  }
  VertexTable vertices = graph_.ReadVertices(assignment_.layout(), job_.target_type);
  RecountDegrees(vertices);
  GraphPart graph(processor, vertices, options,
                  [&](const TakeTopology& take) { ReadEdges(vertices, options, take); });
  vertices = {};
  ReleaseFreedMemory();
  return graph;
}

SamplerOptions JobSampling::Options() {
  const int parts = assignment_.layout().parts();
  const auto& shares = assignment_.replica_shares();
  return {.needs = job_.model.Needs(),
          .fanouts = job_.sampling.fanouts,
          .seed = job_.seed,
          .batch_size = job_.training.batch_size,
          .steps = job_.training.steps,
          .replica = assignment_.rank() / parts,
          .replicas = job_.parallel.workers / parts,
          .first_step = assignment_.first_step(),
          .sampler = job_.sampling.sampler,
          .micro_batches = MicroBatchesOf(assignment_),
          .prefetch = PrefetchDepthOf(assignment_),
          .replica_shares = {shares.begin(), shares.end()},
          // A source whose recommendations are stored may still be another's candidate.
          .finished = Recommends(assignment_.config()) ? std::vector<bool>()
                                                       : store_.ReadFinished(assignment_),
          .types = split_ ? split_->types() : TypesOf(dataset_),
          .fanouts_by_type = job_.sampling.fanouts_by_type,
          .predicted_type = job_.graph.vertex_types > 1 ? job_.target_type : -1,
          .learns_inputs = job_.model.learns_inputs,
          .links = job_.trains_links() ? ReadLinkOptions() : LinkOptions(),
          .time = ReadTimeOptions()};
}

TimeOptions JobSampling::ReadTimeOptions() {
  const SamplingPlan& plan = job_.sampling;
  TimeOptions time{plan.temporal, plan.latest, plan.window};
  if (plan.temporal && job_.trains() && !job_.links) {
    time.targets = std::make_shared<TimedTargets>(graph_.ReadTimedTargets(job_.target_type));
  }
  return time;
}

LinkOptions JobSampling::ReadLinkOptions() {
  const int parts = assignment_.layout().parts();
  EdgeShare share{assignment_.rank() % parts, parts};
  if (assignment_.has_memory()) share.budget_bytes = assignment_.memory().training_edge_bytes();
  const auto training =
      std::make_shared<TrainingEdges>(*split_, graph_.Edges(), job_.links->recommends(), share);
  // The plan counted its steps from an estimate of the training edges. Batches of the stated size
  // fill those steps only if it was right; otherwise the edges are divided evenly among them.
  const int64_t steps = job_.training.steps_per_epoch;
  const bool whole_batches = split_->rule() == EdgeSplit::Rule::kStored &&
                             (training->size() - 1) / job_.training.batch_size + 1 == steps;
  return {training, job_.links->negatives, whole_batches ? 0 : steps, job_.links->shares_sample()};
}

}  // namespace cleave
