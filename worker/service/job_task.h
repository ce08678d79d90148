#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "cleave/v1/assignment.pb.h"
#include "common/graph/edge_split.h"
#include "worker/tasks/labels.h"
#include "worker/tasks/task.h"

namespace cleave {

struct JobTask {
  std::unique_ptr<Task> task;
  std::optional<EdgeSplitCounts> edge_splits = {};  // For links, on rank 0.
};

// The loss and the metrics of a job that trains. Every worker must call it. The references must
// outlive the task.
JobTask MakeTask(const v1::Assignment& assignment, Device& device, Collectives& collectives,
                 const Labels& labels, const std::stop_token& stop);

}  // namespace cleave
