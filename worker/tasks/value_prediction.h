#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "worker/kernels/loss_operations.h"
#include "worker/tasks/labels.h"
#include "worker/tasks/task.h"

namespace cleave {

// A row of values for each vertex. That is regression with the mean squared or absolute error, or
// multi-label classification with binary cross-entropy on labels of 0 and 1.
class ValuePrediction final : public Task {
 public:
  using Kind = ValueLoss::Kind;

  // The first three must outlive it, and every worker must construct it. The weights are those of
  // each label's positives, like BCEWithLogitsLoss's pos_weight. With `scales`, the loss is of
  // standardised targets, while the metrics are in the targets' own units.
  ValuePrediction(Device& device, Collectives& collectives, const Labels& labels, int64_t width,
                  Kind kind, const ClassWeights& weights = {},
                  std::vector<OutputScale> scales = {});

  Matrix Loss(Model& model, const Batch& batch, Matrix outputs) override;
  void Accumulate(const Batch& batch, Matrix outputs) override;
  Scores TakeScores(Model& model, std::string_view only) override;

 private:
  // A split's rows so far.
  struct Tally {
    std::vector<float> outputs;
    std::vector<float> values;
  };

  bool predicts_labels() const { return kind_ == Kind::kLogistic; }
  std::vector<double> TrainingMeans();
  std::vector<float> BalancedWeights() const;
  SplitScores Measure(const Tally& tally, std::string_view only);
  SplitScores MeasureErrors(const Tally& tally);
  SplitScores MeasureLabels(const Tally& tally, bool with_curves);
  // What a model would score that always gives the training split's means.
  Metrics Baseline(Tally tally);

  Device& device_;
  Collectives& collectives_;
  const Labels& labels_;
  const int64_t width_;
  const Kind kind_;
  const std::vector<Split> splits_;  // These two are host copies of the labels.
  const std::vector<float> values_;
  const std::vector<OutputScale> scales_;
  const std::vector<double> means_;  // Of each column, over all workers' training vertices.
  Array<float> scaled_values_, weights_, losses_, gradient_;
  std::array<Tally, kScoredSplits.size()> tallies_;
  int64_t not_finite_ = 0;
};

}  // namespace cleave
