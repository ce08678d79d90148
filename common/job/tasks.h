#pragma once

// What a job can predict. One table has all that validation and planning know about each task. To
// add one, give it a value in TaskKind and a row in AllTasks. docs/contributing.md has the rest.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/dataset.pb.h"
#include "common/graph/metric_names.h"
#include "common/job/label_checks.h"

namespace cleave {

enum class TaskKind : uint8_t {
  kClassification,
  kMultilabel,
  kRegression,
  kLinkPrediction,
  kEdgeClassification,
  kEdgeRegression
};

// How a model's outputs are read. Results, predictions and the fitting of targets go by this alone,
// so tasks that differ only in their loss and metrics share all of that code. The numbers are those
// of the protocol's Classes.Kind.
enum class OutputKind : int32_t {
  kClassLogits = v1::Classes::KIND_UNSPECIFIED,  // The greatest names the class.
  kLabelLogits = v1::Classes::KIND_LABELS,       // Each positive one names a label.
  kQuantities = v1::Classes::KIND_VALUES,
  kEmbeddings = v1::Classes::KIND_EMBEDDINGS,
};

// It is none of the above if the message holds an unknown number.
inline OutputKind KindOf(const v1::Classes& outputs) {
  return static_cast<OutputKind>(outputs.kind());
}

// What a task's loss compares its outputs with.
enum class TaskTargets : uint8_t {
  kClass,   // One class for each target.
  kValues,  // A row of numbers for each target.
  kLinks,   // Which edges exist.
};

struct TaskTraits {
  TaskKind kind;
  std::string_view name;  // Its value of the job's key `task`.
  TaskTargets targets;
  OutputKind outputs;
  bool takes_class_weights;
  std::vector<std::string_view> metrics;  // For eval.metric. The first is the default.
  // Why a type's labels do not suit the task, as INVALID_ARGUMENT. Null for links.
  absl::Status (*check_labels)(const v1::VertexType& type);
  bool labels_edges = false;  // An edge task: the labels are edges', and not vertices'.
};

// The table, which lasts as long as the process. The first is the default task.
inline std::span<const TaskTraits> AllTasks() {
  using namespace metric;  // NOLINT(google-build-using-namespace)
  static const std::vector<TaskTraits> tasks = {
      {.kind = TaskKind::kClassification,
       .name = "node_classification",
       .targets = TaskTargets::kClass,
       .outputs = OutputKind::kClassLogits,
       .takes_class_weights = true,
       .metrics = {kAccuracy, kMacroF1, kRocAuc, kAveragePrecision},
       .check_labels = CheckClassLabels},
      {.kind = TaskKind::kMultilabel,
       .name = "multilabel_classification",
       .targets = TaskTargets::kValues,
       .outputs = OutputKind::kLabelLogits,
       .takes_class_weights = true,
       .metrics = {kMacroF1, kMicroF1, kRocAuc, kAveragePrecision},
       .check_labels = CheckBinaryLabels},
      {.kind = TaskKind::kRegression,
       .name = "node_regression",
       .targets = TaskTargets::kValues,
       .outputs = OutputKind::kQuantities,
       .takes_class_weights = false,
       .metrics = {kRmse, kMae},
       .check_labels = CheckNumericLabels},
      {.kind = TaskKind::kLinkPrediction,
       .name = "link_prediction",
       .targets = TaskTargets::kLinks,
       .outputs = OutputKind::kEmbeddings,
       .takes_class_weights = false,
       .metrics = {kRocAuc, kAveragePrecision, kMrr, kHitsAt1, kHitsAt3, kHitsAt10},
       .check_labels = nullptr},
      {.kind = TaskKind::kEdgeClassification,
       .name = "edge_classification",
       .targets = TaskTargets::kClass,
       .outputs = OutputKind::kClassLogits,
       .takes_class_weights = true,
       .metrics = {kAccuracy, kMacroF1, kRocAuc, kAveragePrecision},
       .check_labels = CheckEdgeClassLabels,
       .labels_edges = true},
      {.kind = TaskKind::kEdgeRegression,
       .name = "edge_regression",
       .targets = TaskTargets::kValues,
       .outputs = OutputKind::kQuantities,
       .takes_class_weights = false,
       .metrics = {kRmse, kMae},
       .check_labels = CheckNumericLabels,
       .labels_edges = true},
  };
  return tasks;
}

// `task` must be in the table.
inline const TaskTraits& TraitsOf(TaskKind task) {
  return *std::ranges::find(AllTasks(), task, &TaskTraits::kind);
}

// As the protocol spells it.
inline v1::Classes::Kind OutputKindOf(TaskKind task) {
  return static_cast<v1::Classes::Kind>(TraitsOf(task).outputs);
}

}  // namespace cleave
