#include "client/study/study.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/job/byte_size.h"
#include "common/job/layout_names.h"

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;
using Value = std::optional<double>;

std::string RoughPercent(double share) { return absl::StrFormat("%.1f%%", 100 * share); }
std::string Ratio(double ratio) { return absl::StrFormat("%.3f", ratio); }
std::string Count(double count) { return absl::StrFormat("%.1f", count); }
std::string Bytes(double bytes) { return FormatByteSize(std::llround(bytes)); }
std::string Time(double seconds) {
  return seconds < 1 ? absl::StrFormat("%.1f ms", 1000 * seconds)
                     : absl::StrFormat("%.2f s", seconds);
}

const Trial& BaselineOf(const Study& study, const Trial& trial) {
  const Choice plain{trial.choice.workers, trial.choice.sampler, "hash", kNativeOrder};
  const auto found = std::ranges::find(study.trials, plain, &Trial::choice);
  return found == study.trials.end() ? trial : *found;
}

// What --set takes to run the job as the trial did.
std::vector<std::string> Overrides(const Study& study, const Trial& trial) {
  const v1::ParallelConfig& own = study.job.parallel();
  std::vector<std::string> overrides = {absl::StrCat("parallel.workers=", trial.choice.workers)};
  if (trial.choice.workers > 1)
    overrides.push_back("parallel.partitioner=" + trial.layout.partitioner());
  overrides.push_back("parallel.order=" + trial.layout.order());
  overrides.push_back("sampler.type=" + trial.choice.sampler);
  if (own.mode() != "split") overrides.emplace_back("parallel.replicas=1");
  if (own.min_workers() > trial.choice.workers) overrides.emplace_back("parallel.min_workers=1");
  if (own.repartition() > 0) overrides.emplace_back("parallel.repartition=0");
  return overrides;
}

Json ToJson(const Study& study, const Trial& trial) {
  Json json = {{"workers", trial.choice.workers},
               {"partitioner", trial.choice.workers > 1 ? Json(trial.choice.partitioner) : Json()},
               {"order", trial.choice.order},
               {"sampler", trial.choice.sampler}};
  for (const StudyColumn& column : StudyColumns()) {
    const Value value = column.value(study, trial);
    json[column.key] = value ? Json(*value) : Json();
  }
  json["step_seconds_quartiles"] = {trial.fast_step_seconds, trial.slow_step_seconds};
  json["embedding_seconds"] = trial.embedding_seconds;
  json["edge_balance"] = trial.layout.edge_balance();
  json["train_balance"] = trial.layout.train_balance();
  json["replication_factor"] = trial.layout.replication_factor();
  json["mean_log2_gap"] = trial.layout.gaps().mean_log2();
  json["set"] = Overrides(study, trial);
  return json;
}

}  // namespace

std::string Choice::Name() const {
  return absl::StrCat(workers, workers == 1 ? " worker, " : " workers, " + partitioner + ", ",
                      order, ", ", sampler);
}

absl::Status Trial::ReadReport(const std::string& text) {
  const Json report = Json::parse(text);
  std::vector<double> seconds;
  for (const Json& step : report.at("steps")) seconds.push_back(step.at("seconds"));
  if (std::ssize(seconds) <= int64_t{2} * kUntimedSteps)
    return absl::InternalError("the trial ran too few steps");
  bytes_exchanged = report.at("counters").at("bytes_exchanged").get<double>() / seconds.size();
  std::vector<double> timed(seconds.begin() + kUntimedSteps, seconds.end() - kUntimedSteps);
  std::ranges::sort(timed);
  const size_t last = timed.size() - 1;
  step_seconds = (timed[last / 2] + timed[last - last / 2]) / 2;
  fast_step_seconds = timed[last / 4];
  slow_step_seconds = timed[last - last / 4];
  return absl::OkStatus();
}

double Study::JobSeconds(const Trial& trial) const {
  return trial.layout_seconds() + trial.step_seconds * total_steps;
}

Value Study::EpochsToAmortise(const Trial& trial) const {
  const Trial& baseline = BaselineOf(*this, trial);
  const double saved = (baseline.step_seconds - trial.step_seconds) * steps_per_epoch;
  if (saved <= 0) return std::nullopt;
  return std::max(0.0, trial.layout_seconds() - baseline.layout_seconds()) / saved;
}

const Trial& Study::Best() const {
  return *std::ranges::min_element(trials, {},
                                   [this](const Trial& trial) { return JobSeconds(trial); });
}

std::string Study::Recommendation() const {
  const Trial& best = Best();
  std::string text = absl::StrCat("Use ", best.choice.Name(), ": the layout and the job's ",
                                  total_steps, " steps should take ", Time(JobSeconds(best)));
  if (const Trial& baseline = BaselineOf(*this, best); &baseline != &best) {
    absl::StrAppend(&text, ", against ", Time(JobSeconds(baseline)), " for ",
                    baseline.choice.Name());
  }
  text += ".";
  const auto close = std::ranges::count_if(trials, [&](const Trial& other) {
    return &other != &best && other.layout_seconds() + other.fast_step_seconds * total_steps <=
                                  best.layout_seconds() + best.slow_step_seconds * total_steps;
  });
  if (close > 0) {
    absl::StrAppend(&text, " ", close, close == 1 ? " other is" : " others are",
                    " within the spread of its steps; more --steps may tell them apart.");
  }
  if (best.choice.sampler != job.sampler().type())
    text += " Its sampler is not the job's, which changes the result.";
  text += "\n";
  for (const std::string& key : Overrides(*this, best))
    absl::StrAppend(&text, text.ends_with('\n') ? "" : " ", "--set ", key);
  return text;
}

const std::vector<StudyColumn>& StudyColumns() {
  static const std::vector<StudyColumn> columns = {
      {"layout_seconds", "Time to compute",
       [](const Study&, const Trial& trial) -> Value { return trial.layout_seconds(); }, Time,
       true},
      {"edge_cut", "Edge cut",
       [](const Study&, const Trial& trial) -> Value { return trial.layout.edge_cut(); },
       RoughPercent, true},
      {"vertex_balance", "Vertex balance",
       [](const Study&, const Trial& trial) -> Value { return trial.layout.vertex_balance(); },
       Ratio, false},
      {"load_imbalance", "Load balance",
       [](const Study&, const Trial& trial) -> Value {
         return trial.layout.traffic().load_imbalance();
       },
       Ratio, true},
      {"sampled_edges_crossing", "Sampled crossing",
       [](const Study&, const Trial& trial) -> Value { return trial.layout.traffic().crossing(); },
       RoughPercent, true},
      {"bytes_exchanged", "Exchanged a step",
       [](const Study&, const Trial& trial) -> Value { return trial.bytes_exchanged; }, Bytes,
       true},
      {"step_seconds", "Step time",
       [](const Study&, const Trial& trial) -> Value { return trial.step_seconds; }, Time, true},
      {"epochs_to_amortise", "Epochs to amortise",
       [](const Study& study, const Trial& trial) { return study.EpochsToAmortise(trial); }, Count,
       true},
      {"job_seconds", "Whole job",
       [](const Study& study, const Trial& trial) -> Value { return study.JobSeconds(trial); },
       Time, true}};
  return columns;
}

std::vector<std::vector<std::string>> StudyTable(const Study& study) {
  std::vector<std::vector<std::string>> rows = {{"Workers", "Partitioner", "Order", "Sampler"}};
  for (const StudyColumn& column : StudyColumns()) rows[0].emplace_back(column.title);
  for (const Trial& trial : study.trials) {
    const auto& [workers, sampler, partitioner, order] = trial.choice;
    rows.push_back({absl::StrCat(workers), workers > 1 ? partitioner : "-", order, sampler});
    for (const StudyColumn& column : StudyColumns()) {
      const Value value = column.value(study, trial);
      rows.back().push_back(value ? column.format(*value) : "-");
    }
  }
  return rows;
}

std::string StudyJson(const Study& study) {
  Json json = {{"dataset", study.dataset},         {"steps_per_epoch", study.steps_per_epoch},
               {"total_steps", study.total_steps}, {"timed_steps", study.timed_steps},
               {"trials", Json::array()},          {"recommendation", ToJson(study, study.Best())}};
  for (const Trial& trial : study.trials) json["trials"].push_back(ToJson(study, trial));
  json["recommendation"]["text"] = study.Recommendation();
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace cleave
