#pragma once

#include "common/graph/limits.h"
#include "worker/tasks/task.h"

namespace cleave {

struct LinkLossOptions {
  bool shares_negatives() const { return shares_sample || negatives == kAllNegatives; }

  int negatives = 1;           // How many are sampled, or kAllNegatives.
  bool shares_sample = false;  // Whether those are the batch's, and not each edge's.
  bool pairwise = false;       // With those: BPR in place of a sampled softmax.
};

// The loss of a batch's target edges. An edge's score is the dot product of its two ends'
// embeddings. With DistMult, the source's is first multiplied elementwise by its edge type's
// vector. Against its own negatives the loss is binary cross-entropy, against all vertices a
// softmax, and against a shared sample SharedNegativesLoss. LinkTargets explains the anchors and
// candidates.
class LinkLoss {
 public:
  // `device` must outlive it.
  LinkLoss(Device& device, LinkLossOptions options) : device_(device), options_(options) {}

  const LinkLossOptions& options() const { return options_; }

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

  void AgainstOwn(const Terms& terms);
  void AgainstShared(const Terms& terms);
  // A scatter-add: adds each list's row of `rows` to its sources' rows of `out`.
  void AddToSources(const Fragment& lists, Matrix rows, Matrix out);

  Device& device_;
  const LinkLossOptions options_;
  Array<float> remote_{device_.stream()};
  Array<float> anchors_{device_.stream()};
  Array<float> relations_{device_.stream()};
  Array<float> queries_{device_.stream()};
  Array<float> queries_gradient_{device_.stream()};
  Array<float> candidates_{device_.stream()};
  Array<float> candidates_gradient_{device_.stream()};
  Array<float> positives_{device_.stream()};
  Array<float> scores_{device_.stream()};
  Array<float> losses_{device_.stream()};
  Array<float> scattered_{device_.stream()};
  Array<float> gradient_{device_.stream()};
};

}  // namespace cleave
