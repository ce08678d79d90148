#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/vertex_table.h"
#include "worker/collectives/collectives.h"
#include "worker/device.h"

namespace cleave {

// An evaluation batch's outcome.
struct Predictions {
  // This worker's targets, by stable id, and their logits, row after row.
  std::vector<int64_t> vertices;
  std::vector<float> logits;
  // Over all workers. Empty where the batch had no vertex of that split.
  std::optional<double> validation_accuracy;
  std::optional<double> test_accuracy;
  bool finite = true;
};

// The loss and the metrics of one part's vertices.
class NodeClassification {
 public:
  // `device` must outlive it.
  NodeClassification(Device& device, const VertexTable& vertices, int part);

  // Writes this worker's share of the batch's mean cross-entropy, and returns its gradient.
  Matrix Loss(const Batch& batch, Matrix logits, Matrix loss);

  // Every worker must call it.
  Predictions Score(const Batch& batch, Matrix logits, Collectives& collectives) const;

 private:
  Device& device_;
  // By row.
  std::vector<int64_t> vertex_ids_;
  std::vector<int32_t> labels_;
  std::vector<Split> splits_;
  Array<int32_t> device_labels_;

  Array<float> losses_;
  Array<float> gradient_;
};

}  // namespace cleave
