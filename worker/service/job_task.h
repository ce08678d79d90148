#pragma once

// The one factory of tasks. A new TaskKind needs a case in MakeTask, and nothing else in a worker.

#include <memory>
#include <optional>

#include "common/graph/edge_split.h"
#include "worker/service/attempt_context.h"
#include "worker/tasks/task.h"

namespace cleave {

struct JobTask {
  std::unique_ptr<Task> task;
  std::optional<EdgeSplitCounts> edge_splits = {};  // Only for links and edge tasks, on rank 0.
};

// The loss and the metrics of a job that trains. It may use collectives, so every worker must call
// it. What `attempt` refers to must outlive the task.
JobTask MakeTask(const AttemptContext& attempt);

}  // namespace cleave
