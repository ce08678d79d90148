#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "worker/tasks/labels.h"
#include "worker/tasks/task.h"

namespace cleave {

// A row of values for each vertex: quantities under a squared error, or labels of 0 and 1 under a
// logistic loss.
class ValuePrediction final : public Task {
 public:
  enum class Kind { kQuantities, kLabels };

  // The references must outlive it. The weights are those of each label's positives.
  // With `scales`, the loss is of scaled quantities, and the metrics are in their own units.
  ValuePrediction(Device& device, Collectives& collectives, const Labels& labels, int64_t width,
                  Kind kind, const ClassWeights& weights = {},
                  std::vector<OutputScale> scales = {});

  Matrix Loss(Model& model, const Batch& batch, Matrix outputs) override;
  void Count(const Batch& batch, Matrix outputs) override;
  Scores TakeScores(Model& model, std::string_view only) override;

 private:
  // A split's rows so far.
  struct Tally {
    std::vector<float> outputs;
    std::vector<float> values;
  };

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
  const std::vector<Split> splits_;  // These two are the labels' on the host.
  const std::vector<float> values_;
  const std::vector<OutputScale> scales_;
  const std::vector<double> means_;
  Array<float> scaled_values_, weights_, losses_, gradient_;
  std::array<Tally, kScoredSplits.size()> tallies_;
  int64_t not_finite_ = 0;
};

}  // namespace cleave
