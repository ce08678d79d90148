#include "worker/service/warnings.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/graph/metric_names.h"
#include "common/job/outputs.h"

namespace cleave {
namespace {

// The score that a model must pass, since luck alone often takes it past the baseline's.
double ScoreToBeat(const std::string& metric, const SplitScores& scores) {
  double baseline = scores.baseline.at(metric);
  auto trials = static_cast<double>(scores.targets);
  constexpr double kLargestErrorMargin = 0.05;  // As a share of the baseline's error.
  if (metric::IsError(metric))
    return baseline * (1 - std::min(kLargestErrorMargin, 1 / std::sqrt(trials)));
  if (metric == metric::kMacroF1 && !scores.confusion.empty()) {
    // By macro F1, guessing at random beats always predicting the most common class.
    baseline = std::max(baseline, 1.0 / std::ranges::count_if(scores.by_class, &Matches::occurs));
  }
  if (metric == metric::kRocAuc && scores.ranking) {
    // By chance, AUC has a variance of about (1 / positives + 1 / negatives) / 12 (Mann-Whitney).
    // The share of heads in this many tosses of a coin has the same.
    trials = 3 / (1.0 / scores.ranking->positives + 1.0 / scores.ranking->negatives);
  }
  constexpr double kStandardErrors = 2;
  return baseline + kStandardErrors * std::sqrt(baseline * (1 - baseline) / trials);
}

void WarnOfBaseline(const Scores& all, const std::string& metric,
                    std::vector<std::string>& warnings) {
  const bool tested = all.test.metrics.contains(metric);
  const SplitScores& scores = tested ? all.test : all.validation;
  if (!scores.metrics.contains(metric) || !scores.baseline.contains(metric)) return;
  const double sign = metric::IsError(metric) ? -1 : 1;
  const double score = scores.metrics.at(metric);
  const double baseline = scores.baseline.at(metric);
  if (sign * score > sign * ScoreToBeat(metric, scores)) return;
  warnings.push_back(absl::StrFormat(
      "The model does not beat the %s baseline%s: its %s %s is %.4g, against %.4g.", all.baseline,
      sign * score > sign * baseline ? " by more than luck would" : "",
      tested ? "test" : "validation", metric, score, baseline));
}

// Names the classes that have several true members, but that the model never predicts.
void WarnOfUnpredicted(const Scores& all, const v1::Assignment& assignment, const JobPlan& job,
                       std::vector<std::string>& warnings) {
  constexpr int64_t kFewestMissed = 5;
  constexpr size_t kMostShown = 5;
  const v1::Classes classes = OutputsOf(job.task, job.target(), assignment.dataset());
  const SplitScores& scores = all.test.by_class.empty() ? all.validation : all.test;
  std::vector<std::string> names;
  for (int i = 0; i < std::ssize(scores.by_class) && names.size() <= kMostShown; ++i) {
    if (scores.by_class[i].predicted > 0 || scores.by_class[i].actual < kFewestMissed) continue;
    names.push_back(names.size() < kMostShown ? "'" + classes.names(i) + "'" : "...");
  }
  if (names.empty()) return;
  warnings.push_back(
      absl::StrCat("The model never predicts ", absl::StrJoin(names, ", "),
                   ". Rank by the column 'probabilities' instead",
                   job.training.balances_classes ? "." : ", or set train.balanced: true."));
}

// A job with patience is meant to end when validation stops improving.
void WarnOfCap(const TrainingResult& result, const v1::Assignment& assignment, const JobPlan& job,
               std::vector<std::string>& warnings) {
  const v1::TrainConfig& train = assignment.config().train();
  const int64_t steps = std::ssize(result.steps);
  if (!job.evaluation.patience || train.has_max_steps() || result.validations.size() < 2 ||
      result.best_step < steps || steps < job.training.steps) {
    return;
  }
  warnings.push_back(
      absl::StrCat("Validation was still improving when training reached its cap of ",
                   train.epochs(), " epochs. Raise train.epochs to go on."));
}

}  // namespace

v1::Assignment WithEdgeSplits(v1::Assignment assignment, EdgeSplit::Rule rule,
                              const EdgeSplitCounts& counts) {
  if (rule != EdgeSplit::Rule::kStored) {
    const double percent =
        static_cast<double>(counts.train + counts.validation + counts.test) / 100;
    assignment.add_decisions(
        absl::StrFormat("edges split %.0f/%.0f/%.0f %s: the files hold out none",
                        counts.train / percent, counts.validation / percent, counts.test / percent,
                        rule == EdgeSplit::Rule::kByTime ? "by time" : "at random"));
  }
  if (counts.first_held_out_time != kEndOfTime && !counts.mixes_times &&
      assignment.dataset().has_encoders()) {
    v1::Encoders& encoders = *assignment.mutable_dataset()->mutable_encoders();
    if (encoders.has_trained_before() && counts.first_held_out_time < encoders.trained_before()) {
      assignment.add_warnings(
          "The weights to start from were trained on later edges than the first that is held out. "
          "If those were this graph's, the scores are too good.");
    } else {
      encoders.set_trained_before(counts.first_held_out_time);
    }
  }
  if (counts.mixes_times) {
    assignment.add_warnings(
        "Some training edges are later than held-out ones. No edge sees a later one, but the "
        "weights have learned from them, so the scores may be too good for a forecast. Without the "
        "column 'split', edges are split by time.");
  }
  if (counts.left_out > 0) {
    assignment.add_warnings(absl::StrCat(
        counts.left_out,
        " edges join a pair that is held out, and could give it away, so they carry no messages.",
        counts.untrained > 0
            ? absl::StrCat(" Of those, ", counts.untrained, " are not trained on either.")
            : ""));
  }
  return assignment;
}

std::vector<std::string> WarningsOf(const TrainingResult& result, const v1::Assignment& assignment,
                                    const JobPlan& job) {
  std::vector<std::string> warnings(assignment.warnings().begin(), assignment.warnings().end());
  WarnOfBaseline(result.scores, job.evaluation.metric, warnings);
  WarnOfUnpredicted(result.scores, assignment, job, warnings);
  WarnOfCap(result, assignment, job, warnings);
  return warnings;
}

}  // namespace cleave
