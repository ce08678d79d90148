#pragma once

// What a job can predict. tasks.cc has one table with all that validation and planning know about
// each task. To add one, give it a value here and in the protocol's Classes.Kind, and a row there.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/dataset.pb.h"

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
std::span<const TaskTraits> AllTasks();
// `task` must be in the table.
const TaskTraits& TraitsOf(TaskKind task);

}  // namespace cleave
