#include "client/cli/describe.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/json_answer.h"
#include "client/cli/terminal.h"
#include "client/files/probabilities.h"
#include "client/files/text.h"
#include "client/pages/report_json.h"
#include "common/graph/metric_names.h"
#include "common/job/byte_size.h"
#include "common/job/job_config.h"

namespace cleave {
namespace {

std::string Percent(double share) { return absl::StrFormat("%.2f%%", 100 * share); }

std::string Steps(const v1::Job& job) {
  return absl::StrCat(job.progress().step(), "/", job.progress().total_steps());
}

Json ToJson(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  return {{"id", job.id()},
          {"name", job.config().name()},
          {"state", StateName(job.state())},
          {"kind", IsInference(job.config()) ? "infer" : "train"},
          {"step", progress.step()},
          {"total_steps", progress.total_steps()},
          {"epoch", progress.epoch()},
          {"loss", progress.loss()},
          {"val_accuracy", progress.has_val_accuracy() ? Json(progress.val_accuracy()) : Json()},
          {"test_accuracy", progress.has_test_accuracy() ? Json(progress.test_accuracy()) : Json()},
          {"metric", job.config().eval().metric()},
          {"val_score", progress.has_val_score() ? Json(progress.val_score()) : Json()},
          {"test_score", progress.has_test_score() ? Json(progress.test_score()) : Json()},
          {"error", job.error()},
          {"warnings", std::vector(job.warnings().begin(), job.warnings().end())},
          {"decisions", std::vector(progress.decisions().begin(), progress.decisions().end())},
          {"activity", job.activity()},
          {"dataset", job.config().dataset().name()},
          {"dataset_version", job.config().dataset().version()},
          {"workers", job.config().parallel().workers()},
          {"active_workers", job.active_workers()},
          {"attempt", job.attempt()},
          {"recoveries", job.recoveries()},
          {"last_fault", job.last_fault()},
          {"regrowths", job.regrowth().count()},
          {"checkpoint_step", progress.checkpoint_step()},
          {"resumed_step", progress.resumed_step()},
          {"submitted_unix_ms", job.submitted_unix_ms()},
          {"started_unix_ms", job.started_unix_ms()},
          {"finished_unix_ms", job.finished_unix_ms()}};
}

// A vertex's prediction as predictions.parquet has it. For a link model, that is its embedding.
Json PredictionOf(const v1::Prediction& own, const v1::Classes& classes) {
  const auto& values = KindOf(classes) == OutputKind::kEmbeddings ? own.embedding() : own.logits();
  if (KindOf(classes) == OutputKind::kClassLogits)
    return IdOrLabel(own.prediction(), classes.text());
  if (KindOf(classes) != OutputKind::kLabelLogits) {
    return values.size() == 1 ? Json(values[0]) : Json(std::vector(values.begin(), values.end()));
  }
  Json labels = Json::array();
  for (int i = 0; i < std::min(values.size(), classes.names_size()); ++i) {
    if (values[i] > 0) labels.push_back(classes.names(i));
  }
  return labels;
}

std::string WarningLines(const Json& warnings) {
  std::string text;
  for (const Json& warning : warnings) {
    for (const std::string& line : Wrapped("warning: " + TextOf(warning))) text += line + "\n";
  }
  return text;
}

// Scripts may depend on how each row starts: "test accuracy", then the score.
Rows ScoreRows(const Json& report) {
  Rows rows;
  for (const std::string split : {"val", "test"}) {
    for (const auto& [name, score] : Member(report, "metrics", split).items()) {
      if (!score.is_number()) continue;
      rows.push_back({absl::StrCat(split, " ", name), FormatScore(name, score)});
      for (const auto& [baseline, scores] : Member(report, "baselines").items()) {
        const Json& own = Member(scores, split, name);
        rows.back().push_back(
            own.is_number() ? absl::StrCat(baseline, " baseline ", FormatScore(name, own)) : "");
      }
      if (Member(report, "metric") == name) rows.back().emplace_back("<- eval.metric");
    }
  }
  return rows;
}

}  // namespace

std::string FormatScore(std::string_view name, double score) {
  return metric::IsError(name) ? absl::StrFormat("%.4g", score) : Percent(score);
}

std::string StateName(v1::JobState state) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::JobState_Name(state), "JOB_STATE_"));
}

Answer DescribeError(std::string_view message) { return MakeAnswer("", {{"error", message}}); }

Answer DescribeJob(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const v1::DatasetRef& dataset = job.config().dataset();
  Rows rows = {{"job", job.id()}, {"state", StateName(job.state())}};
  if (!job.config().name().empty()) rows.insert(rows.begin() + 1, {"name", job.config().name()});
  if (!job.activity().empty()) rows.push_back({"activity", job.activity()});
  std::string heading = "error";
  for (const std::string_view line : absl::StrSplit(job.error(), '\n', absl::SkipEmpty())) {
    rows.push_back({std::exchange(heading, ""), std::string(line)});
  }
  rows.push_back({"dataset", absl::StrCat(dataset.name(), ", version ", dataset.version())});
  const bool infers = IsInference(job.config());
  rows.push_back({infers ? "vertices" : "step", Steps(job)});
  if (progress.step() > 0 && !infers) {
    rows.push_back({"epoch", absl::StrCat(progress.epoch())});
    rows.push_back({"loss", absl::StrFormat("%.4f", progress.loss())});
  }
  const std::string metric = job.config().eval().metric();
  if (progress.has_val_score())
    rows.push_back({"val " + metric, FormatScore(metric, progress.val_score())});
  if (progress.has_test_score())
    rows.push_back({"test " + metric, FormatScore(metric, progress.test_score())});
  if (progress.checkpoint_step() > 0 && job.state() != v1::JOB_STATE_SUCCEEDED) {
    rows.push_back(
        {"checkpoint", absl::StrCat(infers ? "vertex " : "step ", progress.checkpoint_step())});
  }
  if (!job.last_fault().empty()) {
    rows.push_back({"recoveries", absl::StrCat(job.recoveries())});
    rows.push_back({"last fault", job.last_fault()});
    rows.push_back(
        {"workers", absl::StrCat(job.active_workers(), " of ", job.config().parallel().workers())});
  }
  if (job.regrowth().count() > 0) rows.push_back({"last growth", job.regrowth().decision()});
  rows.push_back({"submitted", LocalTime(job.submitted_unix_ms())});
  if (job.started_unix_ms() > 0) rows.push_back({"started", LocalTime(job.started_unix_ms())});
  if (job.finished_unix_ms() > 0) rows.push_back({"finished", LocalTime(job.finished_unix_ms())});
  const Json json = ToJson(job);
  return MakeAnswer(Aligned(rows) + WarningLines(json["warnings"]), json);
}

Answer DescribeJobs(const std::vector<v1::Job>& jobs) {
  Rows rows = {
      {"ID", "NAME", "STATE", "STEP", "METRIC", "VAL", "TEST", "DATASET", "SUBMITTED", "NOTE"}};
  Json json = Json::array();
  for (const v1::Job& job : jobs) {
    const v1::Progress& progress = job.progress();
    const std::string& name = job.config().name();
    const std::string& metric = job.config().eval().metric();
    rows.push_back({job.id(), name.empty() ? "-" : name, StateName(job.state()), Steps(job),
                    IsInference(job.config()) ? "-" : metric,
                    progress.has_val_score() ? FormatScore(metric, progress.val_score()) : "-",
                    progress.has_test_score() ? FormatScore(metric, progress.test_score()) : "-",
                    job.config().dataset().name(), LocalTime(job.submitted_unix_ms()),
                    job.error().empty() ? job.activity() : OneLine(job.error())});
    json.push_back(ToJson(job));
  }
  return MakeAnswer(Aligned(rows), json);
}

Answer DescribeDeletion(const std::string& kind, const std::string& name) {
  return MakeAnswer(absl::StrCat("deleted ", kind, " ", Printable(name), "\n"),
                    {{"deleted", name}});
}

Answer DescribeCluster(const std::string& address, const std::vector<DaemonInfo>& daemons) {
  Rows rows = {{"DAEMON", "ADDRESS", "METRICS", "PID"}};
  Json json = Json::array();
  for (const DaemonInfo& daemon : daemons) {
    rows.push_back({daemon.name, daemon.address, daemon.metrics, absl::StrCat(daemon.pid)});
    json.push_back({{"name", daemon.name},
                    {"role", daemon.role},
                    {"address", daemon.address},
                    {"metrics", daemon.metrics},
                    {"pid", daemon.pid}});
  }
  return MakeAnswer(
      absl::StrCat(Aligned(rows), "Cleave is serving at ", Printable(address), " until Ctrl-C\n"),
      {{"address", address}, {"daemons", json}});
}

Answer DescribeWorkers(const std::vector<v1::Daemon>& daemons) {
  Rows rows = {{"WORKER", "DEVICE", "THREADS", "MEMORY", "GFLOP/S", "GB/S", "MODULES", "MODEL"}};
  Json json = Json::array();
  for (const v1::Daemon& worker : daemons) {
    if (worker.role() != v1::ROLE_WORKER) continue;
    const v1::Rates& rates = worker.rates();
    const auto& modules = worker.allowed_modules();
    rows.push_back({worker.name() + (worker.serve_only() ? " (serving)" : ""), worker.device(),
                    absl::StrCat(worker.threads()), FormatByteSize(worker.memory_bytes()),
                    absl::StrFormat("%.0f", rates.operations_per_second() / 1e9),
                    absl::StrFormat("%.1f", rates.bytes_per_second() / 1e9),
                    modules.empty() ? "-" : absl::StrJoin(modules, ","), worker.device_model()});
    json.push_back({{"name", worker.name()},
                    {"device", worker.device()},
                    {"device_model", worker.device_model()},
                    {"threads", worker.threads()},
                    {"memory_bytes", worker.memory_bytes()},
                    {"operations_per_second", rates.operations_per_second()},
                    {"bytes_per_second", rates.bytes_per_second()},
                    {"serve_only", worker.serve_only()},
                    {"allowed_modules", std::vector(modules.begin(), modules.end())}});
  }
  return MakeAnswer(Aligned(rows), json);
}

Answer DescribePredictions(const v1::PredictResponse& response) {
  const v1::Classes& classes = response.classes();
  const bool classifies = KindOf(classes) == OutputKind::kClassLogits;
  const v1::Prediction& first =
      response.predictions().empty() ? v1::Prediction::default_instance() : response.predictions(0);
  const bool of_edges = !first.destination().empty();
  Rows rows = {{of_edges ? "SRC" : "ID"}};
  if (of_edges) rows[0].emplace_back("DST");
  if (first.has_time()) rows[0].emplace_back("TIME");
  rows[0].emplace_back("PREDICTION");
  if (classifies) rows[0].emplace_back("PROBABILITY");
  Json json = Json::array();
  for (const v1::Prediction& own : response.predictions()) {
    const Json predicted = PredictionOf(own, classes);
    rows.push_back({own.id()});
    json.push_back({{of_edges ? "src" : "id", IdOrLabel(own.id(), response.text_ids())},
                    {"prediction", predicted},
                    {"logits", std::vector(own.logits().begin(), own.logits().end())},
                    {"embedding", std::vector(own.embedding().begin(), own.embedding().end())}});
    if (of_edges) {
      rows.back().push_back(own.destination());
      json.back()["dst"] = IdOrLabel(own.destination(), response.text_destinations());
    }
    if (own.has_time()) {
      rows.back().push_back(absl::StrCat(own.time()));
      json.back()["time"] = own.time();
    }
    rows.back().push_back(classifies ? own.prediction() : MakeAnswer("", predicted).json);
    if (!HasProbabilities(classes) || own.logits().empty()) continue;
    const std::vector<float> probabilities = Probabilities(classes, own.logits());
    json.back()["probabilities"] = probabilities;
    if (classifies) rows.back().push_back(Percent(std::ranges::max(probabilities)));
  }
  return MakeAnswer(Aligned(rows),
                    {{"classes", Labels(classes.names(), classes.text())}, {"predictions", json}});
}

absl::StatusOr<Answer> DescribeResults(const std::string& id, const std::string& report_json,
                                       const std::filesystem::path& folder) {
  const Json report = Json::parse(report_json, nullptr, /*allow_exceptions=*/false);
  if (!report.is_object()) return absl::DataLossError("report.json is not a JSON object");
  // The folder has a table of its own, or its length would push the baselines to the right.
  const std::string text = Aligned(ScoreRows(report)) + WarningLines(Member(report, "warnings")) +
                           Aligned({{"results", folder.string()}});
  return MakeAnswer(text, {{"id", id},
                           {"out", Absolute(folder)},
                           {"metrics", report.value("metrics", Json::object())},
                           {"baselines", report.value("baselines", Json::object())},
                           {"warnings", report.value("warnings", Json::array())},
                           {"counters", report.value("counters", Json::object())}});
}

}  // namespace cleave
