#pragma once

#include "common/graph/batch.h"
#include "worker/collectives/collectives.h"
#include "worker/embeddings.h"
#include "worker/row_store.h"
#include "worker/tasks/task.h"
#include "worker/timeline.h"

namespace cleave {

// What one worker trains with. It owns none of them, and all must outlive the call of Train.
struct WorkerContext {
  Device& device;
  Collectives& collectives;
  BatchSource& batches;
  Task& task;
  const RowStore& features;  // The input row of each vertex of its part.
  // Null unless inputs are learned. A step then cannot be split into micro-batches.
  Embeddings* embeddings = nullptr;
  ModelResources resources = {};
  const Timeline* timeline = nullptr;  // Null unless the job is temporal.
};

}  // namespace cleave
