#include "client/sweep/sweep.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "client/cli/describe.h"
#include "client/cli/json_answer.h"
#include "common/graph/metric_names.h"

namespace cleave {
namespace {

ScoreSpread SpreadOf(const std::vector<SweepRun>& runs, std::optional<double> SweepRun::* split) {
  std::vector<double> scores;
  for (const SweepRun& run : runs) {
    if (run.*split) scores.push_back(*(run.*split));
  }
  if (scores.empty()) return {};
  const auto count = static_cast<double>(scores.size());
  const double mean = std::accumulate(scores.begin(), scores.end(), 0.0) / count;
  if (scores.size() == 1) return {mean, std::nullopt};
  double squares = 0;
  for (const double score : scores) squares += (score - mean) * (score - mean);
  return {mean, std::sqrt(squares / (count - 1))};
}

std::string SpreadText(const std::string& metric, const ScoreSpread& spread) {
  if (!spread.mean) return "-";
  const std::string mean = FormatScore(metric, *spread.mean);
  return spread.deviation ? absl::StrCat(mean, " ± ", FormatScore(metric, *spread.deviation))
                          : mean;
}

Json NumberOrNull(std::optional<double> number) { return number ? Json(*number) : Json(); }

Json SpreadJson(const ScoreSpread& spread) {
  return {{"mean", NumberOrNull(spread.mean)}, {"std", NumberOrNull(spread.deviation)}};
}

Json PointJson(const GridPoint& point) {
  Json values = Json::object();
  for (const KeyValue& own : point) values[own.key] = Json(own.value);
  return values;
}

Json RunJson(const SweepRun& run) {
  return {{"id", run.id},
          {"name", run.name},
          {"values", PointJson(run.averaged)},
          {"seed", run.seed},
          {"state", StateName(run.state)},
          {"val_score", NumberOrNull(run.val_score)},
          {"test_score", NumberOrNull(run.test_score)},
          {"error", run.error}};
}

}  // namespace

void SweepRun::Record(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  state = job.state();
  if (state != v1::JOB_STATE_SUCCEEDED) {
    error = state == v1::JOB_STATE_CANCELLED ? "its job was cancelled" : job.error();
  } else if (!progress.has_val_score() || !std::isfinite(progress.val_score())) {
    error = "it has no validation score; the dataset needs a validation split";
  } else {
    val_score = progress.val_score();
    if (progress.has_test_score()) test_score = progress.test_score();
  }
}

ScoreSpread SweepSetting::Validation() const { return SpreadOf(runs, &SweepRun::val_score); }
ScoreSpread SweepSetting::Test() const { return SpreadOf(runs, &SweepRun::test_score); }
int64_t SweepSetting::scored() const { return std::ranges::count_if(runs, &SweepRun::has_score); }

void Sweep::Rank() {
  const double sign = metric::IsError(metric) ? 1 : -1;
  std::ranges::stable_sort(settings, {}, [sign](const SweepSetting& setting) {
    return std::tuple(setting.scored() == 0, setting.scored() < std::ssize(setting.runs),
                      sign * setting.Validation().mean.value_or(0));
  });
}

const SweepSetting* Sweep::Best() const {
  return !settings.empty() && settings.front().scored() > 0 ? &settings.front() : nullptr;
}

Rows SweepTable(const Sweep& sweep) {
  Rows rows = {{"rank"}};
  for (const KeyValue& own : sweep.settings.front().varied) rows[0].push_back(own.key);
  rows[0].insert(rows[0].end(), {"val " + sweep.metric, "test " + sweep.metric, "runs"});
  for (int rank = 1; const SweepSetting& setting : sweep.settings) {
    std::vector<std::string>& row = rows.emplace_back();
    row.push_back(setting.scored() > 0 ? absl::StrCat(rank++) : "-");
    for (const KeyValue& own : setting.varied) row.push_back(own.text);
    row.push_back(SpreadText(sweep.metric, setting.Validation()));
    row.push_back(SpreadText(sweep.metric, setting.Test()));
    row.push_back(absl::StrCat(setting.scored(), "/", setting.runs.size()));
  }
  return rows;
}

std::vector<std::string> SweepFailures(const Sweep& sweep) {
  std::vector<std::string> sentences;
  for (const SweepSetting& setting : sweep.settings) {
    for (const SweepRun& run : setting.runs) {
      if (!run.error.empty()) sentences.push_back(absl::StrCat(run.name, " failed: ", run.error));
    }
  }
  return sentences;
}

Json SweepJson(const Sweep& sweep) {
  Json settings = Json::array();
  for (const SweepSetting& setting : sweep.settings) {
    Json runs = Json::array();
    for (const SweepRun& run : setting.runs) runs.push_back(RunJson(run));
    settings.push_back({{"rank", setting.scored() > 0 ? Json(settings.size() + 1) : Json()},
                        {"values", PointJson(setting.varied)},
                        {"val", SpreadJson(setting.Validation())},
                        {"test", SpreadJson(setting.Test())},
                        {"scored", setting.scored()},
                        {"runs", runs}});
  }
  return {{"name", sweep.name},
          {"metric", sweep.metric},
          {"lower_is_better", metric::IsError(sweep.metric)},
          {"best", sweep.Best() != nullptr ? PointJson(sweep.Best()->varied) : Json()},
          {"failed", SweepFailures(sweep).size()},
          {"settings", settings}};
}

}  // namespace cleave
