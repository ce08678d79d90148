#include "common/job/planning/problem.h"

#include <algorithm>
#include <numeric>

#include "common/columns/encoders.h"
#include "common/job/edge_types.h"
#include "common/job/validation/dataset_fit.h"

namespace cleave {
namespace {

// Up to here a batch's neighbours cover much of the graph anyway, so depth and large batches are
// cheap.
constexpr int64_t kMostSmallVertices = 50'000;

// Whether edges join vertices of one class far more often than chance would.
bool IsHomophilous(const LabelCounts& counts) {
  constexpr int64_t kFewestEdges = 20;
  if (counts.edges < kFewestEdges) return false;
  double total = 0;
  double squares = 0;
  for (size_t label = 0; label < counts.train.size(); ++label) {
    const auto count = static_cast<double>(counts.train[label] + counts.validation[label]);
    total += count;
    squares += count * count;
  }
  const double by_chance = squares / (total * total);
  return counts.same_class_edges >= std::midpoint(by_chance, 1.0) * counts.edges;
}

}  // namespace

Problem::Problem(const JobPlan& job, const v1::Dataset& dataset, const LabelCounts& counts)
    : links(job.predicts_links()),
      edges(job.labels_edges()),
      temporal(job.sampling.temporal),
      small(job.graph.vertices <= kMostSmallVertices),
      training(job.training.targets),
      validates(job.evaluation.epochs_per_validation > 0) {
  CountRelations(job, dataset);
  for (int type = 0; type < dataset.vertex_types_size(); ++type) {
    inputs = std::max<int64_t>(inputs, FeatureWidth(dataset, type));
    featureless = featureless || FeatureWidth(dataset, type) == 0;
    equal_inputs = equal_inputs && FeatureWidth(dataset, type) == FeatureWidth(dataset, 0);
  }
  if (links) return;
  outputs = job.model.TaskOutputs();
  validates = validates && HasValidationLabels(job, dataset);
  if (edges) return;
  constexpr int64_t kManyLabels = 1000;
  few_labels = training < std::max(kManyLabels, inputs);
  constexpr int64_t kLabelsForAnOutput = 50;
  very_few_labels = few_labels && training < kLabelsForAnOutput * outputs;
  homophilous = IsHomophilous(counts);
}

// An edge type and its stored reverse count as one relation.
void Problem::CountRelations(const JobPlan& job, const v1::Dataset& dataset) {
  const std::vector<int> reverses = ReverseTypes(dataset);
  double all_relations = 0;
  for (int type = 0; type < dataset.edge_types_size(); ++type) {
    const int reverse = reverses[type];
    const double share = reverse >= 0 && reverse != type ? 0.5 : 1;
    all_relations += share;
    if (!job.links || !job.links->predicted_types[type]) continue;
    relations += share;
    bipartite = dataset.edge_types(type).from() != dataset.edge_types(type).to();
    candidates = std::max(candidates, dataset.vertex_types(dataset.edge_types(type).to()).count());
  }
  has_other_relations = all_relations > relations;
  typed = !dataset.edge_types().empty() && (dataset.vertex_types_size() > 1 || all_relations > 1);
}

}  // namespace cleave
