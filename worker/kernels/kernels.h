#pragma once

#include <span>
#include <variant>

#include "common/device/array.h"
#include "worker/kernels/dense_operations.h"
#include "worker/kernels/graph_operations.h"
#include "worker/kernels/norm_operations.h"
#include "worker/kernels/products.h"
#include "worker/kernels/task_operations.h"

namespace cleave {

using Operation =
    std::variant<LoadRows, GatherRows, AddRows, AddOwnRows, Aggregate, AggregateBackward,
                 AggregateMax, AggregateMaxBackward, EdgeDot, EdgeSoftmax, EdgeSoftmaxBackward,
                 SumEdgeEnds, SumRelationEnds, Fill, Activate, ActivateBackward, AddBias,
                 MultiplyElements, MeasureRows, Normalize, MeasureRowGradients, NormalizeBackward,
                 CrossEntropy, ValueLoss, EdgeLoss, Grade, CountRivals, AdamUpdate,
                 SparseAdamUpdate>;

// A chain is a list of these in which, for its row r, a link reads or overwrites only what earlier
// links wrote or read for their row r, and none reads a sum that the chain adds to. A CPU can then
// take a tile of rows through the whole chain while they are in its cache.
using Link = std::variant<Operation, Multiply, SumProducts, SumRows>;

// Threads and SIMD. The same chain on as many threads gives the same bits.
void RunOnCpu(std::span<const Link> chain, int threads, Array<float>& scratch);

// Queues it on the stream of `stream`. Defined only in a CUDA build.
void RunOnGpu(const Operation& operation, Stream& stream);

}  // namespace cleave
