#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "worker/tasks/target_edges.h"
#include "worker/tasks/task.h"
#include "worker/tasks/vertex_embeddings.h"

namespace cleave {

// Gives edges their outputs. With u and v the embeddings of an edge's ends, and e its own inputs:
//
//   lins.1(relu(lins.0([u, v, u * v, e]))) + skip(e)
//
// It serves one model. All workers make the same calls, each from its device's thread.
class EdgeDecoder {
 public:
  // Some rows of TargetEdges, and their outputs on the device.
  using TakeOutputs = std::function<void(std::span<const int32_t> rows, Matrix outputs)>;

  // The references must outlive it.
  EdgeDecoder(Device& device, Collectives& collectives, const TargetEdges& edges)
      : device_(device), collectives_(collectives), edges_(edges) {}

  // For a training batch's edges. `embeddings` are the model's outputs, and `rows` has each edge's
  // row of TargetEdges on the device.
  Matrix Forward(Model& model, const LinkTargets& links, Matrix embeddings, const int32_t* rows);
  // Returns the gradient of those embeddings.
  Matrix Backward(Model& model, const LinkTargets& links, Matrix gradient);

  // An evaluation must accumulate every vertex's embedding on exactly one worker. That worker then
  // decodes the vertex's in-edges: all of them, or just those of the validation split.
  void Accumulate(const Batch& batch, Matrix embeddings) {
    embeddings_.Add(batch, embeddings, *device_.stream());
  }
  // In place of that, for a temporal job: each edge's ends are computed as they were before it.
  void EmbedInTime(Inference& inference) { inference_ = &inference; }
  void Evaluate(Model& model, bool only_validation, const TakeOutputs& take);
  // Evaluates all, and hands them over by key and in the targets' units. `also` may be null.
  void Predict(Model& model, const TakeRows& take, const TakeOutputs& also = nullptr);
  // The outputs of a few rows, in the targets' units, on one worker and without Accumulate. `ends`
  // has the embeddings of their sources, and then of their destinations.
  std::vector<float> PredictRows(Model& model, std::span<const int32_t> rows,
                                 std::span<const float> ends);

 private:
  // `sources` and `destinations` are lists of rows of `ends`.
  Matrix Decode(Model& model, SourceRows ends, const int32_t* sources, const int32_t* destinations,
                const int32_t* rows, int64_t count);
  void EvaluateAccumulated(Model& model, std::vector<int32_t> rows, const TakeOutputs& take);
  void EvaluateInTime(Model& model, std::vector<int32_t> rows, const TakeOutputs& take);
  // `ends` is as for PredictRows.
  void DecodeTile(Model& model, std::span<const int32_t> rows, std::span<const float> ends,
                  const TakeOutputs& take);
  std::vector<float> InTargetUnits(const Model& model, Matrix outputs);

  Device& device_;
  Collectives& collectives_;
  const TargetEdges& edges_;
  std::unique_ptr<RowLayer> hidden_layer_, output_layer_;  // Made at the first use.
  ParameterBlock skip_;
  Inference* inference_ = nullptr;  // Null unless the job is temporal.

  Matrix in_, hidden_;  // Of the latest pass.
  Array<float> remote_{device_.stream()};
  Array<float> in_buffer_{device_.stream()};
  Array<float> no_bias_{device_.stream()};
  Array<float> products_{device_.stream()};
  Array<float> gradient_{device_.stream()};
  Array<float> scattered_{device_.stream()};

  // Of the evaluation at hand.
  VertexEmbeddings embeddings_;
  Array<float> ends_{device_.stream()};
  Array<int32_t> lists_{device_.stream()};
};

}  // namespace cleave
