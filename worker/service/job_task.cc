#include "worker/service/job_task.h"

#include "common/job/model_config.h"
#include "common/job/task_config.h"
#include "common/rpc/graph_reader.h"
#include "worker/tasks/classification.h"
#include "worker/tasks/link_prediction.h"
#include "worker/tasks/value_prediction.h"

namespace cleave {
namespace {

JobTask MakeLinkTask(const v1::Assignment& assignment, Device& device, Collectives& collectives,
                     const std::stop_token& stop) {
  const v1::JobConfig& config = assignment.config();
  StoreClient store(assignment.store(), stop);
  GraphReader graph(store, assignment.dataset());
  const EdgeSplit split = graph.ReadEdgeSplit(config);
  const ScanEdges scored = config.eval().every() > 0 ? graph.Edges() : [](const TakeEdge&) {};
  LinkQueries queries(split, scored, config.eval().max_edges());
  JobTask job;
  std::array<Metrics, 2> popularity;
  // Only the rank that writes the report needs these.
  if (assignment.rank() == 0) {
    job.edge_splits.emplace(split, graph.Edges());
    popularity = queries.Popularity(split, scored);
  }
  job.task = std::make_unique<LinkPrediction>(device, collectives, config.link().negatives(),
                                              std::move(queries), std::move(popularity));
  return job;
}

}  // namespace

JobTask MakeTask(const v1::Assignment& assignment, Device& device, Collectives& collectives,
                 const Labels& labels, const std::stop_token& stop) {
  const v1::JobConfig& config = assignment.config();
  if (PredictsLinks(config)) return MakeLinkTask(assignment, device, collectives, stop);
  const ModelOptions model = ModelOptionsOf(config, assignment.dataset());
  const auto& given = config.train().class_weights();
  const ClassWeights weights{{given.begin(), given.end()}, config.train().balanced()};
  if (OutputKind(config) == v1::Classes::KIND_UNSPECIFIED) {
    return {std::make_unique<Classification>(device, collectives, labels, model.classes, weights)};
  }
  const auto kind = OutputKind(config) == v1::Classes::KIND_LABELS
                        ? ValuePrediction::Kind::kLabels
                        : ValuePrediction::Kind::kQuantities;
  return {std::make_unique<ValuePrediction>(device, collectives, labels, model.classes, kind,
                                            weights, model.output_scales)};
}

}  // namespace cleave
