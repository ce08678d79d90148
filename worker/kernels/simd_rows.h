#pragma once

#include <cstdint>

#include "worker/kernels/dense_operations.h"
#include "worker/kernels/graph_operations.h"

namespace cleave {

// Each computes rows [begin, end) of an operation, with the widest vectors that this CPU has.
void RunRows(const Aggregate& operation, int64_t begin, int64_t end);
void RunRows(const AggregateBackward& operation, int64_t begin, int64_t end);
void RunRows(const EdgeDot& operation, int64_t begin, int64_t end);
void RunRows(const Activate& operation, int64_t begin, int64_t end);
void RunRows(const ActivateBackward& operation, int64_t begin, int64_t end);

}  // namespace cleave
