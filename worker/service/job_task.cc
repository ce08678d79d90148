#include "worker/service/job_task.h"

#include "common/job/task_config.h"
#include "common/rpc/graph_reader.h"
#include "worker/tasks/classification.h"
#include "worker/tasks/link_prediction.h"
#include "worker/tasks/value_prediction.h"

namespace cleave {

std::unique_ptr<Task> MakeTask(const v1::Assignment& assignment, Device& device,
                               Collectives& collectives, const Labels& labels,
                               const std::stop_token& stop) {
  const v1::JobConfig& config = assignment.config();
  if (PredictsLinks(config)) {
    StoreClient store(assignment.store(), stop);
    GraphReader graph(store, assignment.dataset());
    const ScanEdges scan = config.eval().every() > 0 ? graph.Edges() : [](const TakeEdge&) {};
    return std::make_unique<LinkPrediction>(
        device, collectives, config.link().negatives(),
        LinkQueries(graph.ReadEdgeSplit(config), scan, config.eval().max_edges()));
  }
  const int64_t width = OutputWidth(config, assignment.dataset());
  const auto& given = config.train().class_weights();
  const ClassWeights weights{{given.begin(), given.end()}, config.train().balanced()};
  if (OutputKind(config) == v1::Classes::KIND_UNSPECIFIED) {
    return std::make_unique<Classification>(device, collectives, labels, width, weights);
  }
  return std::make_unique<ValuePrediction>(device, collectives, labels, width,
                                           OutputKind(config) == v1::Classes::KIND_LABELS
                                               ? ValuePrediction::Kind::kLabels
                                               : ValuePrediction::Kind::kQuantities,
                                           weights);
}

}  // namespace cleave
