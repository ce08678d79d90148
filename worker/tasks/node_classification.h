#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "common/graph/batch.h"
#include "common/graph/vertex_table.h"
#include "worker/collectives/collectives.h"
#include "worker/devices/device.h"

namespace cleave {

// An evaluation's outcome over all workers. Empty where it had no vertex of that split.
struct Scores {
  std::optional<double> validation_accuracy;
  std::optional<double> test_accuracy;
  bool finite = true;
};

// One part's, by row, on its device.
struct Labels {
  Labels(const Processor& processor, const VertexTable& vertices, int part)
      : classes(MakeMemory(processor), vertices.ByRow(vertices.labels, part)),
        splits(MakeMemory(processor), vertices.ByRow(vertices.splits, part)) {}

  Array<int32_t> classes;
  Array<Split> splits;
};

// The loss and the metrics of one part's vertices.
class NodeClassification {
 public:
  // Both must outlive it.
  NodeClassification(Device& device, const Labels& labels);

  // Adds this worker's share of the step's mean cross-entropy to `loss`, and returns its gradient.
  Matrix Loss(const Batch& batch, Matrix logits, Matrix loss);

  // Counts a batch's predictions towards the next scores.
  void Count(const Batch& batch, Matrix logits);
  // Every worker must call it.
  Scores TakeScores(Collectives& collectives);

 private:
  static constexpr int kSplits = 4;

  Device& device_;
  const Labels& labels_;
  Array<float> losses_;
  Array<float> gradient_;
  Array<Grade::Mark> marks_;
  // The vertices of each split, then its correct predictions, then those that are not finite.
  std::array<int64_t, 2 * kSplits + 1> counts_ = {};
};

}  // namespace cleave
