#pragma once

#include <memory>
#include <utility>

#include "worker/tasks/edge_decoder.h"

namespace cleave {

// Edge classification and regression. The decoder turns embeddings into an output for each edge,
// and a vertex task does the rest, with the target edges as its rows.
class EdgePrediction final : public Task {
 public:
  // The references must outlive it. `of_rows` has the labels of `edges`.
  EdgePrediction(Device& device, Collectives& collectives, const TargetEdges& edges,
                 std::unique_ptr<Task> of_rows)
      : device_(device),
        decoder_(device, collectives, edges),
        of_rows_(std::move(of_rows)),
        keys_(device.stream(), edges.keys),
        rows_(device.stream(), /*layers=*/1) {}

  Matrix Loss(Model& model, const Batch& batch, Matrix embeddings) override {
    const Array<int64_t>& ids = batch.links.candidates.edge_ids;
    int32_t* rows = rows_.input_rows.Resize(ids.size());
    rows_.global_targets = batch.global_targets;
    device_.Run(FindEdges{ids.data(), ids.size(), keys_.data(), keys_.size(), rows});
    const Matrix outputs = decoder_.Forward(model, batch.links, embeddings, rows);
    return decoder_.Backward(model, batch.links, of_rows_->Loss(model, rows_, outputs));
  }

  void Accumulate(const Batch& batch, Matrix embeddings) override {
    decoder_.Accumulate(batch, embeddings);
  }
  bool EmbedsInTime(Inference& inference) override {
    decoder_.EmbedInTime(inference);
    return true;
  }
  void PredictEdges(Model& model, const TakeRows& take) override {
    decoder_.Predict(model, take, Grader());
  }
  Scores TakeScores(Model& model, std::string_view only) override {
    if (!only.empty()) decoder_.Evaluate(model, /*only_validation=*/true, Grader());
    return of_rows_->TakeScores(model, only);
  }

 private:
  EdgeDecoder::TakeOutputs Grader() {
    return [this](std::span<const int32_t> rows, Matrix outputs) {
      rows_.input_rows.Assign(rows);
      of_rows_->Accumulate(rows_, outputs);
    };
  }

  Device& device_;
  EdgeDecoder decoder_;
  const std::unique_ptr<Task> of_rows_;
  const Array<int64_t> keys_;
  Batch rows_;  // Only its `input_rows` and `global_targets` are set, which is all that tasks read.
};

}  // namespace cleave
