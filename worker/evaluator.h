#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "worker/models/model.h"
#include "worker/worker_context.h"

namespace cleave {

// Takes some vertices, by stable id, and their logits, row after row.
using TakePredictions =
    std::function<void(std::span<const int64_t> vertices, std::span<const float> logits)>;

// Runs a model with every neighbour. That is one batch if it fits. Otherwise it `sweeps` the graph
// a layer at a time, with each layer's output in overflow storage. Every worker makes the same
// calls.
class Evaluator {
 public:
  // The references must outlive it. The device must be idle when a method is called.
  Evaluator(const WorkerContext& worker, Model& model, RowLoader& loader, bool sweeps)
      : worker_(worker), model_(model), loader_(loader), sweeps_(sweeps) {}

  Scores Validate();
  // Over all workers, `take` is given each vertex once. It may be called once.
  Scores Predict(const TakePredictions& take);

 private:
  Scores Evaluate(const Batch& batch, const TakePredictions& take);
  Scores Sweep(const TakePredictions& take);
  void Score(const Batch& batch, Matrix logits, const TakePredictions& take);
  std::vector<float> ToHost(Matrix rows) const;

  const WorkerContext& worker_;
  Model& model_;
  RowLoader& loader_;
  const bool sweeps_;
  std::optional<Batch> validation_batch_;
};

}  // namespace cleave
