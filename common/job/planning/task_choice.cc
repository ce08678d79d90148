#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/job/edge_types.h"
#include "common/job/job_config.h"
#include "common/job/link_plan.h"
#include "common/job/outputs.h"
#include "common/job/planning/defaults.h"

namespace cleave {
namespace {

// One type without times among those to predict would have them all split at random, and so let
// the model see the future.
ChosenJob ChooseTimedTypes(const v1::JobConfig& stated, const v1::Dataset& dataset) {
  ChosenJob job{stated};
  if (!stated.link().edge_types().empty() || stated.link().has_temporal() ||
      CompileLinks(stated, dataset).split_rule != EdgeSplit::Rule::kAtRandom) {
    return job;
  }
  const std::vector<int> reverses = ReverseTypes(dataset);
  std::set<std::string> names;
  for (int type = 0; const v1::EdgeType& edges : dataset.edge_types()) {
    const bool added = reverses[type++] >= 0 && edges.name().starts_with("rev_");
    if (edges.timed() && !added) names.insert(edges.name());
  }
  if (names.empty()) return job;
  job.config.mutable_link()->mutable_edge_types()->Assign(names.begin(), names.end());
  job.choices.push_back(
      absl::StrCat("chose to predict the edges that have times: ", absl::StrJoin(names, ", ")));
  return job;
}

// Whether labels that the import stored as classes are quantities: they are all numbers, and either
// some have fractions or hardly any two vertices share one.
bool LooksLikeQuantities(const v1::VertexType& type) {
  constexpr int kMostSureClasses = 10;
  const auto is_number = [](const std::string& name) { return NumberNamed(name).has_value(); };
  const auto is_fraction = [](const std::string& name) {
    return std::fmod(NumberNamed(name).value_or(0), 1) != 0;
  };
  return type.classes_size() > kMostSureClasses && std::ranges::all_of(type.classes(), is_number) &&
         (type.classes_size() > type.labelled() / 2 ||
          std::ranges::any_of(type.classes(), is_fraction));
}

ChosenJob ChooseTaskByLabels(const v1::JobConfig& stated, const v1::Dataset& dataset) {
  ChosenJob job{stated};
  if (stated.has_task()) return job;
  if (const int edges = TargetEdgeType(stated, dataset);
      edges >= 0 && dataset.edge_types(edges).rows().labelled() > 0 &&
      (stated.has_target()
           ? TargetType(stated, dataset) < 0
           : std::ranges::none_of(dataset.vertex_types(), &v1::VertexType::labelled))) {
    const v1::VertexType& rows = dataset.edge_types(edges).rows();
    const bool quantities = !rows.value_names().empty() || LooksLikeQuantities(rows);
    job.config.set_task(
        TraitsOf(quantities ? TaskKind::kEdgeRegression : TaskKind::kEdgeClassification).name);
    job.choices.push_back(absl::StrCat("chose the task ", job.config.task(),
                                       ": the edges' labels are ",
                                       quantities ? "quantities" : "classes"));
    return job;
  }
  const int target = TargetType(stated, dataset);
  if (stated.eval().has_metric() || target < 0) return job;
  const v1::VertexType& type = dataset.vertex_types(target);
  if (type.value_names().empty() && !LooksLikeQuantities(type)) return job;
  job.config.set_task(
      TraitsOf(type.binary_values() ? TaskKind::kMultilabel : TaskKind::kRegression).name);
  job.choices.push_back(absl::StrCat("chose the task ", job.config.task(), ": the labels are ",
                                     type.binary_values() ? "rows of 0 and 1" : "quantities"));
  return job;
}

}  // namespace

ChosenJob ChooseTask(const v1::JobConfig& stated, const v1::Dataset& dataset) {
  if (PredictsLinks(stated)) return ChooseTimedTypes(stated, dataset);
  ChosenJob job = ChooseTaskByLabels(stated, dataset);
  const int target = PredictsEdgeLabels(job.config) ? -1 : TargetType(job.config, dataset);
  if (target < 0 || stated.sampler().has_temporal()) return job;
  if (const v1::VertexType& type = dataset.vertex_types(target);
      type.timed() || type.targets() > 0) {
    job.config.mutable_sampler()->set_temporal(true);
    job.choices.emplace_back(
        "chose sampler.temporal: each target sees the graph as of its own time");
  }
  return job;
}

}  // namespace cleave
