#pragma once

#include "common/graph/batch.h"
#include "worker/collectives/collectives.h"
#include "worker/embeddings.h"
#include "worker/row_store.h"
#include "worker/tasks/task.h"

namespace cleave {

// What one worker trains with.
struct WorkerContext {
  Device& device;
  Collectives& collectives;
  BatchSource& batches;
  Task& task;
  const RowStore& features;
  Embeddings* embeddings = nullptr;  // If inputs are learned. Each step is then in one piece.
};

}  // namespace cleave
