#pragma once

#include "common/graph/batch.h"
#include "worker/collectives/collectives.h"
#include "worker/row_store.h"
#include "worker/tasks/node_classification.h"

namespace cleave {

// What one worker trains with.
struct WorkerContext {
  Device& device;
  Collectives& collectives;
  BatchSource& batches;
  NodeClassification& task;
  const RowStore& features;
};

}  // namespace cleave
