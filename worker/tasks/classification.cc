#include "worker/tasks/classification.h"

#include <numeric>
#include <utility>

namespace cleave {
namespace {

// As scikit-learn's: every class that occurs counts alike, and the weights' mean is 1.
std::vector<float> BalancedWeights(const Labels& labels, int64_t classes,
                                   Collectives& collectives) {
  const std::vector<Split> splits = labels.splits.ToHost();
  std::vector<int64_t> counts(classes);
  for (size_t row = 0; const int32_t label : labels.classes.ToHost()) {
    if (splits[row++] == Split::kTrain) ++counts[label];
  }
  collectives.Sum(counts);
  const double mean = std::reduce(counts.begin(), counts.end(), 0.0) /
                      static_cast<double>(classes - std::ranges::count(counts, 0));
  std::vector<float> weights(classes);
  std::ranges::transform(counts, weights.begin(),
                         [&](int64_t count) { return count > 0 ? mean / count : 0; });
  return weights;
}

}  // namespace

Classification::Classification(Device& device, Collectives& collectives, const Labels& labels,
                               int64_t classes, const ClassWeights& weights)
    : device_(device),
      collectives_(collectives),
      labels_(labels),
      classes_(classes),
      weights_(device.memory(),
               weights.balanced ? BalancedWeights(labels, classes, collectives) : weights.given),
      losses_(device.memory()),
      gradient_(device.memory()),
      marks_(device.memory()) {
  for (Tally& tally : tallies_) tally.matches.resize(classes);
}

Matrix Classification::Loss(Model& model, const Batch& batch, Matrix logits) {
  const Matrix losses = Shape(losses_, logits.rows, 1);
  const Matrix gradient = Shape(gradient_, logits.rows, logits.columns);
  device_.RunChain(Chain{CrossEntropy{logits, labels_.classes.data(), batch.input_rows.data(),
                                      LossScale(batch), losses.data, gradient, weights_.data()},
                         SumRows{losses, model.parameters().Loss()}});
  return gradient;
}

void Classification::Count(const Batch& batch, Matrix logits) {
  constexpr int64_t kRowsAtOnce = 1 << 14;
  for (int64_t first = 0; first < logits.rows; first += kRowsAtOnce) {
    const Matrix rows = logits.Rows(first, std::min(kRowsAtOnce, logits.rows - first));
    device_.Run(Grade{rows, labels_.classes.data(), labels_.splits.data(),
                      batch.input_rows.data() + first, marks_.Resize(rows.rows)});
    for (const auto [split, finite, label, predicted, margin] : marks_.ToHost()) {
      if (!finite) ++not_finite_;
      if (!finite || (split != Split::kValidation && split != Split::kTest)) continue;
      Tally& tally = tallies_[split == Split::kTest ? 1 : 0];
      tally.matches[label].Add(predicted == label, true);
      tally.matches[predicted].Add(predicted != label, false);
      if (classes_ == 2) tally.margins.push_back({margin, label});
    }
  }
}

Scores Classification::TakeScores(Model& /*model*/, std::string_view only) {
  Scores scores;
  collectives_.Sum({&not_finite_, 1});
  scores.finite = std::exchange(not_finite_, 0) == 0;
  for (size_t i = 0; const Split split : kScoredSplits) {
    Tally tally = std::exchange(tallies_[i++], {std::vector<Matches>(classes_), {}});
    if (!only.empty() && split == Split::kTest) continue;
    scores.Of(split) =
        Summarize(std::move(tally), classes_ == 2 && (only.empty() || only == metric::kRocAuc));
  }
  return scores;
}

Metrics Classification::Summarize(Tally tally, bool with_curve) {
  SumMatches(collectives_, tally.matches);
  Matches total;
  double summed_f1 = 0;
  for (const Matches& own : tally.matches) {
    total += own;
    summed_f1 += own.F1();
  }
  if (total.actual == 0) return {};
  Metrics metrics = {
      {metric::kAccuracy, static_cast<double>(total.both) / total.actual},
      {metric::kMacroF1, summed_f1 / std::ranges::count_if(tally.matches, &Matches::occurs)}};
  if (!with_curve) return metrics;
  if (const auto area = RocAuc(collectives_.Gather(tally.margins)))
    metrics[metric::kRocAuc] = *area;
  return metrics;
}

}  // namespace cleave
