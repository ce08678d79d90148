#pragma once

#include "worker/tasks/task.h"

namespace cleave {

// The loss of a batch's target edges. An edge's score is the dot product of its two ends'
// embeddings. With DistMult, the source's is first multiplied elementwise by its edge type's
// vector. Against sampled negatives the loss is binary cross-entropy, and against all vertices a
// softmax. LinkTargets explains the anchors and candidates.
class LinkLoss {
 public:
  // `device` must outlive it. `negatives` counts those of each edge, or is kAllNegatives.
  LinkLoss(Device& device, int negatives) : device_(device), negatives_(negatives) {}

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

  void AgainstSampled(const Terms& terms);
  void AgainstAll(const Terms& terms);
  // A scatter-add: adds each list's row of `rows` to its sources' rows of `out`.
  void AddToSources(const Fragment& lists, Matrix rows, Matrix out);

  Device& device_;
  const int negatives_;
  Array<float> remote_{device_.stream()};
  Array<float> anchors_{device_.stream()};
  Array<float> relations_{device_.stream()};
  Array<float> queries_{device_.stream()};
  Array<float> queries_gradient_{device_.stream()};
  Array<float> candidates_{device_.stream()};
  Array<float> candidates_gradient_{device_.stream()};
  Array<float> scores_{device_.stream()};
  Array<float> losses_{device_.stream()};
  Array<float> scattered_{device_.stream()};
  Array<float> gradient_{device_.stream()};
};

}  // namespace cleave
