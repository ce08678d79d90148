#pragma once

#include "worker/tasks/task.h"

namespace cleave {

// The loss of a batch's target edges. An edge's score is the sum of the products of its two ends'
// embeddings, and with DistMult of its type's vector too.
class LinkLoss {
 public:
  // `device` must outlive it. `negatives` may be kAllNegatives.
  LinkLoss(Device& device, int negatives);

  // As Task::Loss.
  Matrix Add(Model& model, const Batch& batch, Matrix embeddings);

 private:
  // What the candidates' side of the loss reads, and what it writes.
  struct Terms {
    const LinkTargets& links;
    SourceRows rows;
    Matrix queries;  // Each edge's source, times its type's vector.
    float scale;
    Matrix losses;
    Matrix queries_gradient;
    Matrix rows_gradient;
  };

  void AgainstDrawn(const Terms& terms);
  void AgainstAll(const Terms& terms);
  // Adds each list's row to those of its sources.
  void AddToSources(const Fragment& lists, Matrix rows, Matrix out);

  Device& device_;
  const int negatives_;
  Array<float> remote_, anchors_, relations_, queries_, queries_gradient_, candidates_,
      candidates_gradient_, scores_, losses_, spread_, gradient_;
};

}  // namespace cleave
