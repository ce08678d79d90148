#include "worker/tasks/value_prediction.h"

#include <cmath>
#include <utility>

#include "worker/tasks/metrics.h"

namespace cleave {

ValuePrediction::ValuePrediction(Device& device, Collectives& collectives, const Labels& labels,
                                 int64_t width, Kind kind, const ClassWeights& weights)
    : device_(device),
      collectives_(collectives),
      labels_(labels),
      width_(width),
      kind_(kind),
      splits_(labels.splits.ToHost()),
      values_(labels.values.ToHost()),
      weights_(device.memory(), weights.balanced ? BalancedWeights() : weights.given),
      losses_(device.memory()),
      gradient_(device.memory()) {}

// A label's positives come to count as much as its negatives.
std::vector<float> ValuePrediction::BalancedWeights() {
  std::vector<int64_t> counts(width_ + 1);  // Of each label's positives, and of all rows.
  for (int64_t row = 0; row < std::ssize(splits_); ++row) {
    if (splits_[row] != Split::kTrain) continue;
    ++counts.back();
    for (int64_t i = 0; i < width_; ++i) counts[i] += values_[row * width_ + i] > 0 ? 1 : 0;
  }
  collectives_.Sum(counts);
  std::vector<float> weights(width_, 1);
  for (int64_t i = 0; i < width_; ++i) {
    const int64_t negatives = counts.back() - counts[i];
    if (counts[i] > 0 && negatives > 0) weights[i] = static_cast<double>(negatives) / counts[i];
  }
  return weights;
}

Matrix ValuePrediction::Loss(Model& model, const Batch& batch, Matrix outputs) {
  const Matrix losses = Shape(losses_, outputs.rows, 1);
  const Matrix gradient = Shape(gradient_, outputs.rows, width_);
  device_.RunChain(Chain{
      ValueLoss{outputs, labels_.values.data(), batch.input_rows.data(), kind_ == Kind::kLabels,
                weights_.data(), LossScale(batch) / width_, losses.data, gradient},
      SumRows{losses, model.parameters().Loss()}});
  return gradient;
}

void ValuePrediction::Count(const Batch& batch, Matrix outputs) {
  std::vector<float> host(outputs.rows * width_);
  device_.memory()->CopyOut(host.data(), outputs.data, host.size() * sizeof(float));
  not_finite_ += std::ranges::count_if(host, [](float value) { return !std::isfinite(value); });
  for (const float* own = host.data();
       const int32_t row : batch.input_rows.ToHost(0, outputs.rows)) {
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
  collectives_.Sum({&not_finite_, 1});
  scores.finite = std::exchange(not_finite_, 0) == 0;
  for (size_t i = 0; const Split split : kScoredSplits) {
    const Tally tally = std::exchange(tallies_[i++], {});
    if (!scores.finite || (!only.empty() && split == Split::kTest)) continue;
    scores.Of(split) = kind_ == Kind::kLabels
                           ? MeasureLabels(tally, only.empty() || only == metric::kRocAuc)
                           : MeasureErrors(tally);
  }
  return scores;
}

Metrics ValuePrediction::MeasureErrors(const Tally& tally) {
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
  for (const Sums& more : collectives_.Gather<Sums>({own})) {
    total = {total.count + more.count, total.squared + more.squared,
             total.absolute + more.absolute};
  }
  if (total.count == 0) return {};
  return {{metric::kRmse, std::sqrt(total.squared / total.count)},
          {metric::kMae, total.absolute / total.count}};
}

Metrics ValuePrediction::MeasureLabels(const Tally& tally, bool with_curves) {
  int64_t rows = std::ssize(tally.values) / width_;
  collectives_.Sum({&rows, 1});
  if (rows == 0) return {};
  std::vector<Matches> matches(width_);
  double summed_areas = 0;
  int64_t curves = 0;
  for (int64_t label = 0; label < width_; ++label) {
    std::vector<Rated> ratings;
    for (size_t i = label; i < tally.values.size(); i += width_) {
      matches[label].Add(tally.outputs[i] > 0, tally.values[i] > 0);
      ratings.push_back({tally.outputs[i], tally.values[i] > 0 ? 1 : 0});
    }
    if (!with_curves) continue;
    const std::optional<double> area = RocAuc(collectives_.Gather(ratings));
    summed_areas += area.value_or(0);
    curves += area ? 1 : 0;
  }
  SumMatches(collectives_, matches);
  Matches total;
  double summed_f1 = 0;
  for (const Matches& own : matches) {
    total += own;
    summed_f1 += own.F1();
  }
  Metrics metrics = {{metric::kMacroF1, summed_f1 / width_}, {metric::kMicroF1, total.F1()}};
  if (curves > 0) metrics[metric::kRocAuc] = summed_areas / curves;
  return metrics;
}

}  // namespace cleave
