#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "worker/tasks/labels.h"
#include "worker/tasks/metrics.h"
#include "worker/tasks/task.h"

namespace cleave {

// Node classification: one class for each vertex, with softmax cross-entropy. It reports accuracy
// and macro F1, and for two classes also ROC AUC and average precision.
class Classification final : public Task {
 public:
  // The first three must outlive it. Every worker must construct it, since it counts the classes of
  // all their training vertices.
  Classification(Device& device, Collectives& collectives, const Labels& labels, int64_t classes,
                 const ClassWeights& weights = {});

  Matrix Loss(Model& model, const Batch& batch, Matrix logits) override;
  void Accumulate(const Batch& batch, Matrix logits) override;
  Scores TakeScores(Model& model, std::string_view only) override;

 private:
  // A split's predictions so far.
  struct Tally {
    explicit Tally(int64_t classes = 0);

    std::vector<Matches> matches;  // By class.
    std::vector<int64_t> confusion;
    std::vector<LabeledScore> margins;  // Only between two classes.
  };

  SplitScores Summarize(Tally tally, std::string_view only);
  // What always predicting the commonest training class would score.
  Metrics MajorityBaseline(const SplitScores& scores) const;

  Device& device_;
  Collectives& collectives_;
  const Labels& labels_;
  const int64_t classes_;
  const std::vector<int64_t> training_counts_;  // By class.
  const int positive_class_;
  Array<float> weights_;  // By class, or empty.
  Array<float> losses_, gradient_;
  Array<GradePredictions::Outcome> outcomes_;
  std::array<Tally, kScoredSplits.size()> tallies_;
  int64_t not_finite_ = 0;
};

}  // namespace cleave
