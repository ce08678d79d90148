#include "common/job/tasks.h"

#include <algorithm>
#include <string>

#include "common/graph/metric_names.h"
#include "common/job/outputs.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr char kValuesHint[] = "name their columns in dataset.yaml as values: [NAME, ...]";

absl::Status CheckClassLabels(const v1::VertexType& type) {
  if (type.value_names().empty()) return absl::OkStatus();
  return BadInput(
      "the labels are fractions or lists, not classes; set task: node_regression or "
      "multilabel_classification");
}

absl::Status CheckBinaryLabels(const v1::VertexType& type) {
  const bool has_values = !type.value_names().empty();
  if (has_values && type.binary_values()) return absl::OkStatus();
  return BadInput("multilabel_classification needs a row of 0 and 1 for each vertex; ",
                  has_values ? "the dataset has other values" : kValuesHint);
}

absl::Status CheckNumericLabels(const v1::VertexType& type) {
  for (const std::string& name : type.classes()) {
    if (NumberNamed(name)) continue;
    return BadInput("node_regression needs numbers, and one label is '", name, "'; ", kValuesHint);
  }
  return absl::OkStatus();
}

}  // namespace

std::span<const TaskTraits> AllTasks() {
  using namespace metric;  // NOLINT(google-build-using-namespace)
  static const std::vector<TaskTraits> tasks = {
      {.kind = TaskKind::kClassification,
       .name = "node_classification",
       .targets = TaskTargets::kClass,
       .takes_class_weights = true,
       .metrics = {kAccuracy, kMacroF1, kRocAuc, kAveragePrecision},
       .check_labels = CheckClassLabels},
      {.kind = TaskKind::kMultilabel,
       .name = "multilabel_classification",
       .targets = TaskTargets::kValues,
       .takes_class_weights = true,
       .metrics = {kMacroF1, kMicroF1, kRocAuc, kAveragePrecision},
       .check_labels = CheckBinaryLabels},
      {.kind = TaskKind::kRegression,
       .name = "node_regression",
       .targets = TaskTargets::kValues,
       .takes_class_weights = false,
       .metrics = {kRmse, kMae},
       .check_labels = CheckNumericLabels},
      {.kind = TaskKind::kLinkPrediction,
       .name = "link_prediction",
       .targets = TaskTargets::kEdges,
       .takes_class_weights = false,
       .metrics = {kRocAuc, kAveragePrecision, kMrr, kHitsAt1, kHitsAt3, kHitsAt10},
       .check_labels = nullptr},
  };
  return tasks;
}

const TaskTraits& TraitsOf(TaskKind task) {
  return *std::ranges::find(AllTasks(), task, &TaskTraits::kind);
}

}  // namespace cleave
