#pragma once

// What a job can predict. One table has all that validation and planning know about each task. To
// add one, give it a value in the protocol's Classes.Kind and in TaskKind, and a row in AllTasks.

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

// The numbers are those of Classes.Kind, under which a model's outputs are stored.
enum class TaskKind : int32_t {  // NOLINT(performance-enum-size)
  kClassification = v1::Classes::KIND_UNSPECIFIED,
  kMultilabel = v1::Classes::KIND_LABELS,
  kRegression = v1::Classes::KIND_VALUES,
  kLinkPrediction = v1::Classes::KIND_EMBEDDINGS,
};

// The task that has such outputs. It is none of the above if the message holds an unknown number.
inline TaskKind TaskOf(const v1::Classes& outputs) { return static_cast<TaskKind>(outputs.kind()); }
inline v1::Classes::Kind OutputKindOf(TaskKind task) {
  return static_cast<v1::Classes::Kind>(task);
}

// What a task's loss compares its outputs with.
enum class TaskTargets : uint8_t {
  kClass,   // One class for each vertex.
  kValues,  // A row of numbers for each vertex.
  kEdges,
};

struct TaskTraits {
  TaskKind kind;
  std::string_view name;  // Its value of the job's key `task`.
  TaskTargets targets;
  bool takes_class_weights;
  std::vector<std::string_view> metrics;  // For eval.metric. The first is the default.
  // Why a vertex type's labels do not suit the task, as INVALID_ARGUMENT. Null for edges.
  absl::Status (*check_labels)(const v1::VertexType& type);
};

// The table, which lasts as long as the process. The first is the default task.
inline std::span<const TaskTraits> AllTasks() {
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

// `task` must be in the table.
inline const TaskTraits& TraitsOf(TaskKind task) {
  return *std::ranges::find(AllTasks(), task, &TaskTraits::kind);
}

}  // namespace cleave
