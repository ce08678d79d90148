#include "common/job/outputs.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"

namespace cleave {

int TargetType(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (PredictsLinks(config) || PredictsEdgeLabels(config)) return -1;
  const auto& types = dataset.vertex_types();
  const auto is_meant = [&](const v1::VertexType& type) {
    return config.has_target() ? type.name() == config.target()
                               : types.size() == 1 || type.labelled() > 0;
  };
  if (std::ranges::count_if(types, is_meant) != 1) return -1;
  return static_cast<int>(std::ranges::find_if(types, is_meant) - types.begin());
}

int TargetEdgeType(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const auto& types = dataset.edge_types();
  const auto is_meant = [&](const v1::EdgeType& type) {
    return config.has_target() ? type.name() == config.target()
                               : types.size() == 1 || type.rows().labelled() > 0;
  };
  if (std::ranges::count_if(types, is_meant) != 1) return -1;
  return static_cast<int>(std::ranges::find_if(types, is_meant) - types.begin());
}

const v1::VertexType& LabelsOf(TaskKind task, int target, const v1::Dataset& dataset) {
  return TraitsOf(task).labels_edges ? dataset.edge_types(target).rows()
                                     : dataset.vertex_types(target);
}

v1::Classes OutputsOf(TaskKind task, int target, const v1::Dataset& dataset) {
  if (dataset.has_outputs()) return dataset.outputs();
  v1::Classes outputs;
  outputs.set_kind(OutputKindOf(task));
  const TaskTargets targets = TraitsOf(task).targets;
  if (targets == TaskTargets::kLinks) return outputs;
  if (TraitsOf(task).labels_edges) {
    outputs.set_edge_type(target);
  } else {
    outputs.set_vertex_type(target);
  }
  const v1::VertexType& type = LabelsOf(task, target, dataset);
  const bool classifies = targets == TaskTargets::kClass;
  *outputs.mutable_names() = classifies ? type.classes() : type.value_names();
  outputs.set_text(!classifies || type.text_classes());
  // Regression on a column of whole numbers, which the import stored as classes.
  if (!classifies && outputs.names().empty()) outputs.add_names("label");
  return outputs;
}

int64_t CountOutputs(TaskKind task, int target, const v1::Dataset& dataset) {
  if (dataset.has_outputs()) return dataset.outputs().names_size();
  const v1::VertexType& type = LabelsOf(task, target, dataset);
  return TraitsOf(task).targets == TaskTargets::kClass ? type.classes_size()
                                                       : std::max(1, type.value_names_size());
}

v1::Dataset WithOutputs(v1::Dataset dataset, const v1::Classes& outputs) {
  *dataset.mutable_outputs() = outputs;
  return dataset;
}

v1::Dataset WithDefaultOutputs(v1::Dataset dataset) {
  if (dataset.has_outputs() || dataset.vertex_types().empty()) return dataset;
  *dataset.mutable_outputs()->mutable_names() = dataset.vertex_types(0).classes();
  dataset.mutable_outputs()->set_text(dataset.vertex_types(0).text_classes());
  return dataset;
}

VertexRange PredictedVertices(const v1::Classes& outputs, const v1::Dataset& dataset) {
  if (KindOf(outputs) == OutputKind::kEmbeddings || outputs.has_edge_type()) {
    return {0, VertexCount(dataset)};
  }
  return {FirstVertex(dataset, outputs.vertex_type()),
          FirstVertex(dataset, outputs.vertex_type() + 1)};
}

std::optional<float> NumberNamed(const std::string& name) {
  float number = 0;
  if (absl::SimpleAtof(name, &number) && std::isfinite(number)) return number;
  return std::nullopt;
}

}  // namespace cleave
