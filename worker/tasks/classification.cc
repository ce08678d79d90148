#include "worker/tasks/classification.h"

#include <numeric>
#include <utility>

namespace cleave {
namespace {

// A larger confusion matrix is of no use to a reader.
constexpr int64_t kMostConfusedClasses = 100;

std::vector<int64_t> CountTrainingClasses(const Labels& labels, int64_t classes,
                                          Collectives& collectives) {
  const std::vector<Split> splits = labels.splits.ToHost();
  std::vector<int64_t> counts(classes);
  for (size_t row = 0; const int32_t label : labels.classes.ToHost()) {
    if (splits[row++] == Split::kTrain) ++counts[label];
  }
  collectives.AllReduce(counts);
  return counts;
}

// As scikit-learn's: every class that occurs counts alike, and the weights' mean is 1.
std::vector<float> BalancedWeights(const std::vector<int64_t>& counts) {
  const double mean = std::reduce(counts.begin(), counts.end(), 0.0) /
                      static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  std::vector<float> weights(counts.size());
  std::ranges::transform(counts, weights.begin(),
                         [&](int64_t count) { return count > 0 ? mean / count : 0; });
  return weights;
}

// The second of two, unless the first is the rare one, as "fraud" is beside "honest".
int PositiveClass(const std::vector<int64_t>& counts) {
  if (counts.size() != 2) return -1;
  return counts[0] * 2 < counts[1] ? 0 : 1;
}

Metrics ClassificationMetrics(const std::vector<Matches>& by_class) {
  Matches total;
  double summed_f1 = 0;
  for (const Matches& own : by_class) {
    total += own;
    summed_f1 += own.F1();
  }
  return {{metric::kAccuracy, total.Recall()},
          {metric::kMacroF1, summed_f1 / std::ranges::count_if(by_class, &Matches::occurs)}};
}

}  // namespace

Classification::Classification(Device& device, Collectives& collectives, const Labels& labels,
                               int64_t classes, const ClassWeights& weights)
    : device_(device),
      collectives_(collectives),
      labels_(labels),
      classes_(classes),
      training_counts_(CountTrainingClasses(labels, classes, collectives)),
      positive_class_(PositiveClass(training_counts_)),
      weights_(device.stream(),
               weights.balanced ? BalancedWeights(training_counts_) : weights.given),
      losses_(device.stream()),
      gradient_(device.stream()),
      outcomes_(device.stream()) {
  tallies_.fill(Tally(classes));
}

Classification::Tally::Tally(int64_t classes)
    : matches(classes), confusion(classes <= kMostConfusedClasses ? classes * classes : 0) {}

Matrix Classification::Loss(Model& model, const Batch& batch, Matrix logits) {
  const Matrix losses = Shape(losses_, logits.rows, 1);
  const Matrix gradient = Shape(gradient_, logits.rows, logits.columns);
  device_.RunFused(
      FusedOperations{CrossEntropy{logits, labels_.classes.data(), batch.label_rows().data(),
                                   LossScale(batch), losses.data, gradient, weights_.data()},
                      SumRows{losses, model.parameters().Loss()}});
  return gradient;
}

void Classification::Accumulate(const Batch& batch, Matrix logits) {
  constexpr int64_t kRowsAtOnce = 1 << 14;
  for (int64_t first = 0; first < logits.rows; first += kRowsAtOnce) {
    const Matrix rows = logits.Rows(first, std::min(kRowsAtOnce, logits.rows - first));
    device_.Run(GradePredictions{rows, labels_.classes.data(), labels_.splits.data(),
                                 batch.label_rows().data() + first, outcomes_.Resize(rows.rows)});
    for (const auto [split, finite, label, predicted, margin] : outcomes_.ToHost()) {
      if (!finite) ++not_finite_;
      if (!finite || (split != Split::kValidation && split != Split::kTest)) continue;
      Tally& tally = tallies_[split == Split::kTest ? 1 : 0];
      tally.matches[label].Add(predicted == label, true);
      tally.matches[predicted].Add(predicted != label, false);
      if (!tally.confusion.empty()) ++tally.confusion[label * classes_ + predicted];
      if (classes_ != 2) continue;
      tally.margins.push_back(
          {positive_class_ == 1 ? margin : -margin, label == positive_class_ ? 1 : 0});
    }
  }
}

Scores Classification::TakeScores(Model& /*model*/, std::string_view only) {
  Scores scores;
  scores.baseline = "majority";
  scores.positive_class = positive_class_;
  collectives_.AllReduce({&not_finite_, 1});
  scores.finite = std::exchange(not_finite_, 0) == 0;
  for (size_t i = 0; const Split split : kScoredSplits) {
    Tally tally = std::exchange(tallies_[i++], Tally(classes_));
    if (only.empty() || split != Split::kTest) scores.Of(split) = Summarize(std::move(tally), only);
  }
  return scores;
}

SplitScores Classification::Summarize(Tally tally, std::string_view only) {
  AllReduceMatches(collectives_, tally.matches);
  SplitScores scores;
  for (const Matches& own : tally.matches) scores.targets += own.actual;
  if (scores.targets == 0) return scores;
  scores.metrics = ClassificationMetrics(tally.matches);
  if (classes_ == 2 && (only.empty() || metric::IsOfRanking(only))) {
    scores.ranking = Ranking::Of(collectives_.AllGather(tally.margins));
    if (scores.ranking) scores.ranking->AddTo(scores.metrics);
  }
  if (!only.empty()) return scores;
  if (!tally.confusion.empty()) collectives_.AllReduce(tally.confusion);
  scores.confusion = std::move(tally.confusion);
  scores.by_class = std::move(tally.matches);
  scores.baseline = MajorityBaseline(scores);
  return scores;
}

Metrics Classification::MajorityBaseline(const SplitScores& scores) const {
  std::vector<Matches> by_class = scores.by_class;
  for (Matches& own : by_class) own.predicted = own.both = 0;
  Matches& majority =
      by_class[std::ranges::max_element(training_counts_) - training_counts_.begin()];
  majority.predicted = scores.targets;
  majority.both = majority.actual;
  Metrics metrics = ClassificationMetrics(by_class);
  if (const auto& ranking = scores.ranking) {
    Ranking::ByChance(ranking->positives, ranking->negatives).AddTo(metrics);
  }
  return metrics;
}

}  // namespace cleave
