#pragma once

// Layer-wise inference on a CPU whose budget does not hold a layer's input.
//
// Paging in a source's row for each edge takes a system call for each edge. But a mean, sum or
// maximum treats every column by itself. So this holds a slice of the columns for all vertices, and
// aggregates that over all edges, before it loads the next slice. In the native order every
// file is then read and written in sequence. Each sum is the one that a whole-graph pass computes.
//
// Once a destination has all columns of its aggregate, the model's layer takes that as the message
// of its only neighbour. The mean, sum or maximum of one row is that row, so the layer needs to
// know nothing of slices.

#include <cstdint>
#include <functional>
#include <optional>

#include "worker/edge_blocks.h"
#include "worker/models/model.h"
#include "worker/row_store.h"

namespace cleave {

// One pass over the graph. Every worker of the job makes the same calls.
class SlicedInference {
 public:
  // Takes a layer's output and its input for the destinations of a batch.
  using Take = std::function<void(const Batch& batch, Matrix out, SourceRows in)>;

  // How a budget is spent.
  struct Plan {
    int64_t slice_width;  // The most columns in a slice.
    int64_t spare_width;  // How many columns the budget holds beside the widest slice.
    EdgeBlocks::Size block;
  };
  // Nothing unless the model AggregatesByColumn, all workers are on CPUs, and each one's `budget`
  // holds a few columns of its `rows`. All workers get the same width.
  static std::optional<Plan> PlanFor(const ModelOptions& model, const Processor& processor,
                                     int64_t rows, int64_t budget, Collectives& collectives);

  // The references must outlive it.
  SlicedInference(Device& device, Model& model, const RowStore& features, Plan plan);

  // `take` gets the last layer's blocks, by ascending stable id.
  void Run(BatchSource& batches, BatchKind kind, const Take& take);

 private:
  // A layer's input for the whole part. The two are the same unless the layer transforms first.
  struct Input {
    const RowStore& own;
    const RowStore& messages;
  };

  int64_t MessageWidth(int layer) const;
  int64_t SliceWidth(int layer) const;
  RowStore MakeStore(int64_t width) const;
  // Calls `visit(first, load)` for each range of the store's rows. Running `load` reads them.
  void ForEachRange(const RowStore& store,
                    const std::function<void(int64_t, const LoadRows&)>& visit);
  RowStore TransformFeatures();

  void ComputeLayer(int layer, Input in, EdgeBlocks& blocks, const Take& take);
  Matrix LoadSlice(const RowStore& store, int64_t first_column, int64_t width);
  void AggregateSlice(const Fragment& fragment, Matrix slice, Matrix out);
  // `messages` has the destinations' aggregates in its second half, and space in its first.
  void FinishBlock(int layer, Input in, const Batch& block, Matrix messages, const Take& take);

  Device& device_;
  Model& model_;
  const RowStore& features_;
  const Plan plan_;
  Batch one_neighbor_{device_.stream(), /*layers=*/1};
  Array<float> slice_{device_.stream()};
  Array<float> loaded_{device_.stream()};
  Array<float> messages_{device_.stream()};
  Array<float> remote_{device_.stream()};
  Array<int32_t> range_{device_.stream()};
  Array<int32_t> argmax_{device_.stream()};
};

}  // namespace cleave
