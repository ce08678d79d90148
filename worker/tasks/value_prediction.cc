#include "worker/tasks/value_prediction.h"

#include <cmath>
#include <utility>

#include "worker/tasks/metrics.h"

namespace cleave {

ValuePrediction::ValuePrediction(Device& device, Collectives& collectives, const Labels& labels,
                                 int64_t width, Kind kind, const ClassWeights& weights,
                                 std::vector<OutputScale> scales)
    : device_(device),
      collectives_(collectives),
      labels_(labels),
      width_(width),
      kind_(kind),
      splits_(labels.splits.ToHost()),
      values_(labels.values.ToHost()),
      scales_(std::move(scales)),
      means_(TrainingMeans()),
      scaled_values_(device.stream()),
      weights_(device.stream(), weights.balanced ? BalancedWeights() : weights.given),
      losses_(device.stream()),
      gradient_(device.stream()) {
  if (scales_.empty()) return;
  std::vector<float> scaled(values_.size());
  for (size_t i = 0; i < scaled.size(); ++i) {
    scaled[i] = static_cast<float>(scales_[i % width_].ToOutput(values_[i]));
  }
  scaled_values_.Assign(scaled);
}

std::vector<double> ValuePrediction::TrainingMeans() {
  std::vector<double> sums(width_ + 1);  // Of each column, and then the count of rows.
  for (int64_t row = 0; row < std::ssize(splits_); ++row) {
    if (splits_[row] != Split::kTrain) continue;
    ++sums.back();
    for (int64_t i = 0; i < width_; ++i) sums[i] += values_[row * width_ + i];
  }
  const std::vector<double> by_worker = collectives_.AllGather(sums);
  std::ranges::fill(sums, 0);
  for (size_t i = 0; i < by_worker.size(); ++i) sums[i % sums.size()] += by_worker[i];
  const double rows = std::max(sums.back(), 1.0);
  sums.pop_back();
  for (double& sum : sums) sum /= rows;
  return sums;
}

// A label's positives come to count as much as its negatives.
std::vector<float> ValuePrediction::BalancedWeights() const {
  std::vector<float> weights(width_);
  std::ranges::transform(means_, weights.begin(), [](double share) {
    return share > 0 && share < 1 ? (1 - share) / share : 1;
  });
  return weights;
}

Matrix ValuePrediction::Loss(Model& model, const Batch& batch, Matrix outputs) {
  const Matrix losses = Shape(losses_, outputs.rows, 1);
  const Matrix gradient = Shape(gradient_, outputs.rows, width_);
  device_.RunFused(
      FusedOperations{ValueLoss{outputs, (scales_.empty() ? labels_.values : scaled_values_).data(),
                                batch.label_rows().data(), kind_, weights_.data(),
                                LossScale(batch) / width_, losses.data, gradient},
                      SumRows{losses, model.parameters().Loss()}});
  return gradient;
}

void ValuePrediction::Accumulate(const Batch& batch, Matrix outputs) {
  std::vector<float> host(outputs.rows * width_);
  device_.stream()->CopyOut(host.data(), outputs.data, host.size() * sizeof(float));
  for (size_t i = 0; !scales_.empty() && i < host.size(); ++i) {
    host[i] = static_cast<float>(scales_[i % width_].ToTarget(host[i]));
  }
  not_finite_ += std::ranges::count_if(host, [](float value) { return !std::isfinite(value); });
  for (const float* own = host.data();
       const int32_t row : batch.label_rows().ToHost(0, outputs.rows)) {
    if (splits_[row] == Split::kValidation || splits_[row] == Split::kTest) {
      Tally& tally = tallies_[splits_[row] == Split::kTest ? 1 : 0];
      std::copy_n(own, width_, std::back_inserter(tally.outputs));
      std::copy_n(&values_[row * width_], width_, std::back_inserter(tally.values));
    }
    own += width_;
  }
}

Scores ValuePrediction::TakeScores(Model& /*model*/, std::string_view only) {
  Scores scores;
  scores.baseline = predicts_labels() ? "majority" : "mean";
  collectives_.AllReduce({&not_finite_, 1});
  scores.finite = std::exchange(not_finite_, 0) == 0;
  for (size_t i = 0; const Split split : kScoredSplits) {
    Tally tally = std::exchange(tallies_[i++], {});
    if (!scores.finite || (!only.empty() && split == Split::kTest)) continue;
    scores.Of(split) = Measure(tally, only);
    if (only.empty()) scores.Of(split).baseline = Baseline(std::move(tally));
  }
  return scores;
}

SplitScores ValuePrediction::Measure(const Tally& tally, std::string_view only) {
  if (!predicts_labels()) return MeasureErrors(tally);
  return MeasureLabels(tally, only.empty() || metric::IsOfRanking(only));
}

Metrics ValuePrediction::Baseline(Tally tally) {
  // A label is predicted where its output is positive.
  const double threshold = predicts_labels() ? 0.5 : 0;
  for (size_t i = 0; i < tally.outputs.size(); ++i) {
    tally.outputs[i] = static_cast<float>(means_[i % width_] - threshold);
  }
  return Measure(tally, "").metrics;
}

SplitScores ValuePrediction::MeasureErrors(const Tally& tally) {
  struct Sums {
    double count, squared, absolute;
  };
  Sums own = {static_cast<double>(tally.values.size()), 0, 0};
  for (size_t i = 0; i < tally.values.size(); ++i) {
    const double error = double{tally.outputs[i]} - tally.values[i];
    own.squared += error * error;
    own.absolute += std::abs(error);
  }
  Sums total = {};
  for (const Sums& more : collectives_.AllGather<Sums>({own})) {
    total = {total.count + more.count, total.squared + more.squared,
             total.absolute + more.absolute};
  }
  if (total.count == 0) return {};
  return {.metrics = {{metric::kRmse, std::sqrt(total.squared / total.count)},
                      {metric::kMae, total.absolute / total.count}},
          .targets = static_cast<int64_t>(total.count) / width_};
}

SplitScores ValuePrediction::MeasureLabels(const Tally& tally, bool with_curves) {
  SplitScores scores;
  scores.targets = std::ssize(tally.values) / width_;
  collectives_.AllReduce({&scores.targets, 1});
  if (scores.targets == 0) return scores;
  scores.by_class.resize(width_);
  Ranking summed;
  int64_t ranked = 0;
  for (int64_t label = 0; label < width_; ++label) {
    std::vector<LabeledScore> labeled_scores;
    for (size_t i = label; i < tally.values.size(); i += width_) {
      scores.by_class[label].Add(tally.outputs[i] > 0, tally.values[i] > 0);
      labeled_scores.push_back({tally.outputs[i], tally.values[i] > 0 ? 1 : 0});
    }
    const auto ranking =
        with_curves ? Ranking::Of(collectives_.AllGather(labeled_scores)) : std::nullopt;
    if (!ranking) continue;
    summed.roc_auc += ranking->roc_auc;
    summed.average_precision += ranking->average_precision;
    ++ranked;
  }
  AllReduceMatches(collectives_, scores.by_class);
  Matches total;
  double summed_f1 = 0;
  for (const Matches& own : scores.by_class) {
    total += own;
    summed_f1 += own.F1();
  }
  scores.metrics = {{metric::kMacroF1, summed_f1 / width_}, {metric::kMicroF1, total.F1()}};
  if (ranked == 0) return scores;
  scores.metrics[metric::kRocAuc] = summed.roc_auc / ranked;
  scores.metrics[metric::kAveragePrecision] = summed.average_precision / ranked;
  return scores;
}

}  // namespace cleave
