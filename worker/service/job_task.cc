#include "worker/service/job_task.h"

#include <array>
#include <stdexcept>
#include <utility>

#include "common/graph/metric_names.h"
#include "common/rpc/graph_reader.h"
#include "worker/tasks/classification.h"
#include "worker/tasks/edge_prediction.h"
#include "worker/tasks/link_prediction.h"
#include "worker/tasks/value_prediction.h"

namespace cleave {
namespace {

// AUC takes two scores for each query, but MRR and hits take one for every vertex. So a job that is
// judged by AUC reports those only if they take no more than about a second.
bool ReportsRanks(const JobPlan& job, const LinkQueries& queries) {
  constexpr int64_t kMostUnaskedMultiplications = 20'000'000'000;
  // Comparing a score with the answer's costs about as much as this many more columns.
  constexpr int64_t kCostOfCounting = 16;
  return !metric::IsOfRanking(job.evaluation.metric) ||
         queries.ScoresToRank() <=
             kMostUnaskedMultiplications / (job.model.hidden + kCostOfCounting);
}

JobTask MakeLinkPrediction(const AttemptContext& attempt) {
  const v1::Assignment& assignment = attempt.assignment;
  const JobPlan& job = attempt.job;
  StoreClient store(assignment.store(), attempt.watch.token());
  GraphReader graph(store, assignment.dataset());
  const EdgeSplit split = graph.ReadEdgeSplit(job);
  const ScanEdges scored =
      job.evaluation.epochs_per_validation > 0 ? graph.Edges() : [](const TakeEdge&) {};
  LinkQueries queries(split, scored, job.links->max_scored_edges, job.links->top_count);
  const bool ranks = ReportsRanks(job, queries);
  JobTask made;
  std::array<Metrics, 2> popularity;
  // Only the rank that writes the report needs these.
  if (assignment.rank() == 0) {
    made.edge_splits.emplace(split, graph.Edges());
    popularity = queries.Popularity(split, scored, ranks);
  }
  made.task = std::make_unique<LinkPrediction>(
      attempt.device, attempt.collectives,
      LinkLossOptions{job.links->negatives, job.links->shares_sample(),
                      job.links->loss == LinkLossKind::kPairwise},
      std::move(queries), ranks, std::move(popularity), assignment.memory().pages_link_outputs());
  return made;
}

ClassWeights ClassWeightsOf(const TrainingPlan& training) {
  return {{training.class_weights.begin(), training.class_weights.end()},
          training.balances_classes};
}

std::unique_ptr<Task> MakeClassification(const AttemptContext& attempt, const Labels& labels) {
  return std::make_unique<Classification>(attempt.device, attempt.collectives, labels,
                                          attempt.job.model.TaskOutputs(),
                                          ClassWeightsOf(attempt.job.training));
}

std::unique_ptr<Task> MakeValuePrediction(const AttemptContext& attempt, const Labels& labels,
                                          ValuePrediction::Kind kind) {
  const ModelOptions& model = attempt.job.model;
  return std::make_unique<ValuePrediction>(
      attempt.device, attempt.collectives, labels, model.TaskOutputs(), kind,
      ClassWeightsOf(attempt.job.training), model.output_scales);
}

JobTask OverEdges(const AttemptContext& attempt, std::unique_ptr<Task> of_rows) {
  return {std::make_unique<EdgePrediction>(attempt.device, attempt.collectives,
                                           *attempt.edges.targets, std::move(of_rows)),
          attempt.edges.split_counts};
}

}  // namespace

JobTask MakeTask(const AttemptContext& attempt) {
  using enum ValuePrediction::Kind;
  const ValuePrediction::Kind error = attempt.job.training.absolute_loss ? kAbsolute : kSquared;
  const Labels& labels = attempt.edges.targets ? attempt.edges.targets->labels
                         : attempt.edges.times && attempt.edges.times->labels
                             ? *attempt.edges.times->labels
                             : attempt.part.labels;
  switch (attempt.job.task) {
    case TaskKind::kClassification:
      return {MakeClassification(attempt, labels)};
    case TaskKind::kMultilabel:
      return {MakeValuePrediction(attempt, labels, kLogistic)};
    case TaskKind::kRegression:
      return {MakeValuePrediction(attempt, labels, error)};
    case TaskKind::kLinkPrediction:
      return MakeLinkPrediction(attempt);
    case TaskKind::kEdgeClassification:
      return OverEdges(attempt, MakeClassification(attempt, labels));
    case TaskKind::kEdgeRegression:
      return OverEdges(attempt, MakeValuePrediction(attempt, labels, error));
  }
  throw std::logic_error("the worker has no such task");
}

}  // namespace cleave
