#pragma once

// Everything that a worker asks a device to compute. An operation is a plain struct of arguments,
// which point into the device's memory and own nothing.
//
// An elementwise operation also holds the logic of one element: `operator()(row, column)`, for
// `rows()` by `columns()` elements that may run in any order or at once. A GPU runs that very
// logic, a thread for each element. The CPU does too, except where simd_rows.h has a faster loop.
// So a new operation needs only its struct and a place in the list below.
//
// An element that walks a whole row or list can also offer `Run(warp, ...)`, for several threads to
// share (common/device/warp.h). gpu/elementwise_kernels.h says when a GPU takes that.

#include <variant>
#include <vector>

#include "common/optimizers/optimizers.h"
#include "worker/kernels/aggregation_operations.h"
#include "worker/kernels/attention_operations.h"
#include "worker/kernels/batch_norm_operations.h"
#include "worker/kernels/dense_operations.h"
#include "worker/kernels/gatv2_operations.h"
#include "worker/kernels/loss_operations.h"
#include "worker/kernels/matmul.h"
#include "worker/kernels/metric_operations.h"
#include "worker/kernels/norm_operations.h"
#include "worker/kernels/optimizer_operations.h"
#include "worker/kernels/row_operations.h"

namespace cleave {

// The list, with two operations for each optimiser of optimizers.h.
template <typename AnyOptimizer>
struct ElementwiseOperationsWith;
template <typename... Optimizers>
struct ElementwiseOperationsWith<std::variant<Optimizers...>> {
  using Variant = std::variant<
      LoadRows, StoreRows, GatherRows, GatherBf16Rows, WidenBf16Rows, AddRows, AddOwnRows,
      Aggregate, AggregateBackward, AggregateMax, AggregateMaxBackward, EdgeDot, EdgeSoftmax,
      EdgeSoftmaxBackward, SumEdgeEnds, SumRelationEnds, Fill, Activate, ActivateBackward, AddBias,
      MultiplyElements, LayerNormStatistics, LayerNorm, LayerNormGradientStatistics,
      LayerNormBackward, CrossEntropy, ValueLoss, EdgeLoss, SharedNegativesLoss, GradePredictions,
      CountHigherScores, Gelu, SquareDeviations, BatchNormStatistics, BatchNorm, BatchNormBackward,
      DynamicScores, DynamicAggregate, DynamicAttentionGradient, DynamicDestinationGradient,
      DynamicSourceGradient, LookUpEdges, FindEdges, SumSquares, ClipGradient,
      DenseUpdate<Optimizers>..., SparseUpdate<Optimizers>...>;
};

using ElementwiseOperation = ElementwiseOperationsWith<OptimizerType>::Variant;

using Operation = std::variant<ElementwiseOperation, MatMul, SumOuterProducts, SumRows>;

// Operations that run in order, and that a device may fuse: a CPU takes a tile of rows through all
// of them while it is in the cache. Whoever lists them promises that this is safe:
//
//   - For its row r, an operation reads or overwrites only what the earlier ones wrote or read for
//     their row r.
//   - None reads the output of a SumOuterProducts or SumRows in the same list.
//
// What is fused decides the tiles, and so the order in which those two sum their rows. Regrouping
// operations can therefore change the last bits of a result.
using FusedOperations = std::vector<Operation>;

}  // namespace cleave
