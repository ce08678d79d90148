#pragma once

// The middle of a fused layer, and what its kinds share.

#include <algorithm>
#include <cstdint>
#include <memory>

#include "common/model/fused_stages.h"
#include "worker/models/layer.h"
#include "worker/models/operation_recorder.h"

namespace cleave {

// Aggregates messages over one fragment, and multiplies the result by weights. That order is the
// cheaper in training, where a fragment has far fewer destinations than sources. The bias is left
// for the layer to add.
//
// It adds its operations to the layer's recorder, and flushes wherever they cannot be fused with
// what came before. What it leaves pending is fused with the layer's next stages.
class Convolution {
 public:
  virtual ~Convolution() = default;

  // Starts a forward pass that gives `out` a row for each destination, with the work that spans the
  // fragment. Returns how many rows make a tile. Nothing is pending before or after.
  virtual int64_t BeginForward(const Fragment& fragment, const LayerInput& in, Pass pass,
                               const DropoutMasks& masks, Matrix out) = 0;
  // Records, without flushing, what is left to do for the tile of `out` from row `first` on.
  virtual void ForwardTile(const Fragment& fragment, const LayerInput& in, int64_t first,
                           Matrix tile) = 0;

  // Adds to the weights' gradients, and writes a row of `message_gradient` for each source unless
  // that is null. Pending operations may still be writing `out_gradient` when it is called, and
  // `message_gradient` when it returns.
  virtual void Backward(const Fragment& fragment, Matrix out_gradient,
                        const Matrix* message_gradient) = 0;
  // After Backward, records the gradient of the destinations' own rows, if it read those.
  virtual void AddOwnGradient(Matrix /*destinations*/) {}

  // It has no rows if the output needs none.
  virtual ParameterBlock bias() const = 0;
  // The matrix that messages may be multiplied by before they are aggregated instead of after. It
  // has no rows if there is none.
  virtual ParameterBlock message_weights() const { return {}; }
};

// In each of these, `recorder` must outlive the result.

// A mean, a sum or a maximum: GraphSAGE, GCN and GIN.
std::unique_ptr<Convolution> MakeAggregation(const LayerSetup& setup, const FusedStages& stages,
                                             OperationRecorder& recorder);
// GAT.
std::unique_ptr<Convolution> MakeAttention(const LayerSetup& setup, OperationRecorder& recorder);
// GATv2.
std::unique_ptr<Convolution> MakeGatv2(const LayerSetup& setup, OperationRecorder& recorder);
// R-GCN, and with attention RGAT.
std::unique_ptr<Convolution> MakeRelational(const LayerSetup& setup, const FusedStages& stages,
                                            OperationRecorder& recorder);

// How attention heads make up a layer's output. As in PyG's GAT, a layer that gives the outputs
// averages them, and the others concatenate them.
struct AttentionHeads {
  // `columns` is the width of all the heads together.
  AttentionHeads(const LayerSetup& setup, int64_t heads, int64_t columns)
      : count(heads), width(columns / heads), averaged(setup.is_bare()) {}

  // The columns of `out` that a head writes.
  Matrix OutputOf(int64_t head, Matrix out) const {
    return averaged ? out : out.Columns(head * width, width);
  }
  // Whether a head adds to those, which an earlier head has written.
  bool Adds(int64_t head) const { return averaged && head > 0; }
  float scale() const { return averaged ? 1 / static_cast<float>(count) : 1; }

  int64_t count;
  int64_t width;
  bool averaged;
};

// The rows of att_src and then those of att_dst, which are allocated as one matrix.
inline ParameterBlock AttentionVectors(const LayerSetup& setup) {
  const ParameterBlock sources = setup.BlockOf("att_src");
  return sources.Rows(0, sources.rows + setup.BlockOf("att_dst").rows);
}

// How many rows of scratch an evaluation, which may span the graph, takes at a time.
inline int64_t ScratchRows(const Device& device, int64_t width) {
  constexpr int64_t kFloatsPerThread = int64_t{1} << 20;
  constexpr int kMostThreads = 8;
  const Processor& processor = device.processor();
  const int threads = processor.capabilities().massively_parallel
                          ? kMostThreads
                          : std::min(processor.threads, kMostThreads);
  return threads * kFloatsPerThread / width + 1;
}

// The backward pass needs all of the scratch, so a training pass is a single tile.
inline int64_t RowsPerTile(const Device& device, Pass pass, int64_t rows, int64_t width) {
  return pass == Pass::kTraining ? rows : std::min(rows, ScratchRows(device, width));
}

// Returns `count` rows from `first` on as a matrix, since a GEMM cannot read rows through an index.
// Unless they are contiguous already, it records a gather into `buffer`.
inline Matrix Contiguous(SourceRows in, int64_t first, int64_t count, Array<float>& buffer,
                         OperationRecorder& recorder) {
  if (in.index == nullptr && first + count <= in.local_count) {
    const Matrix local{const_cast<float*>(in.local), in.local_count, in.width, in.width};
    return local.Rows(first, count);
  }
  const Matrix gathered = Shape(buffer, count, in.width);
  recorder.Add(GatherRows{in, nullptr, first, gathered});
  return gathered;
}

}  // namespace cleave
