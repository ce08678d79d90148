#pragma once

#include <memory>
#include <variant>

#include "common/graph/memory.h"
#include "worker/kernels/dense_operations.h"
#include "worker/kernels/graph_operations.h"

namespace cleave {

using Operation = std::variant<GatherRows, AddRows, Aggregate, AggregateBackward, EdgeDot,
                               EdgeSoftmax, EdgeSoftmaxBackward, SumEdgeEnds, Activate,
                               ActivateBackward, AddBias, CrossEntropy, AdamUpdate>;

// Threads and SIMD. The result does not depend on the number of threads.
void RunOnCpu(const Operation& operation, int threads);

// Queues it on the stream of `memory`. Defined only in a CUDA build.
void RunOnGpu(const Operation& operation, Memory& memory);

}  // namespace cleave
