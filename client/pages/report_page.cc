#include "client/pages/report_page.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/files/yaml_file.h"
#include "client/pages/curve.h"
#include "client/pages/html.h"
#include "client/pages/report_json.h"
#include "client/pages/score_sections.h"
#include "common/graph/metric_names.h"
#include "common/job/job_config.h"

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;
using Times = std::vector<std::pair<std::string, double>>;

constexpr char kStyle[] = R"(
tr > :first-child { text-align: left; padding-right: 2rem; }
figure { max-width: 42rem; }
polyline, .precision { fill: none; stroke: #3b76b8; stroke-width: 1.5; }
circle { fill: #3b76b8; }
circle.best { fill: var(--best); }
.range { stroke: var(--bar); opacity: .4; }
.grid { stroke: var(--rule); }
.level { stroke: #c2572b; stroke-width: 1.5; stroke-dasharray: 5 4; }
pre { overflow-x: auto; }
li, p, .classes td:first-child { overflow-wrap: anywhere; }
.warnings { border-left: 4px solid #d08a00; background: #d08a0022; padding: .1rem 1rem; margin-bottom: 1.5rem; }
.warnings h2 { margin: .7rem 0 0; }
.metrics { display: block; overflow-x: auto; }
.chosen { font-weight: 700; }
.baseline { opacity: .7; font-weight: 400; padding-right: 2rem; }
.classes { width: 100%; table-layout: fixed; }
.classes th:first-child { width: 34%; }
summary { cursor: pointer; padding: .3rem .5rem; }
.confusion { overflow-x: auto; }
.confusion.wide { grid-column: 1 / -1; max-width: none; }
.confusion text { dominant-baseline: central; }
.confusion rect { fill: #c2572b; }
.confusion rect.right { fill: #3b76b8; }
.axis { text-anchor: middle; font-size: 12px; font-style: italic; }
.count { text-anchor: middle; pointer-events: none; }
.frame { fill: none; stroke: var(--rule); }
)";

// A list under its heading, or nothing if there are no sentences.
std::string Sentences(std::string_view style, std::string_view heading, const Json& sentences) {
  if (sentences.empty()) return "";
  std::string html = absl::StrCat("<section class=\"", style, "\"><h2>", heading, "</h2><ul>");
  for (const Json& sentence : sentences) html += "\n<li>" + Escaped(TextOf(sentence));
  return html + "</ul></section>\n";
}

std::string Bars(const std::string& title, const Times& times) {
  constexpr int kRowHeight = 22;
  double total = 0;
  for (const auto& [name, seconds] : times) total += seconds;
  std::string html = absl::StrFormat(
      R"(<figure><figcaption>%s</figcaption><svg viewBox="0 0 560 %d" role="img" aria-label="%s">)",
      Escaped(title), kRowHeight * times.size(), Escaped(title));
  for (int top = 0; const auto& [name, seconds] : times) {
    const double share = total > 0 ? seconds / total : 0;
    absl::StrAppendFormat(
        &html,
        "\n"
        R"(<text x="134" y="%d" text-anchor="end">%s</text>)"
        R"(<rect x="140" y="%d" width="%.1f" height="14"/><text x="%.1f" y="%d">%.3f s, %.0f%%</text>)",
        top + 14, Escaped(name), top + 3, 300 * share, 145 + 300 * share, top + 14, seconds,
        100 * share);
    top += kRowHeight;
  }
  return html + "</svg></figure>\n";
}

std::vector<CurvePoint> ByStep(const Json& report, const char* key) {
  std::vector<CurvePoint> points;
  for (const Json& step : report.at("steps")) {
    points.push_back({static_cast<double>(points.size() + 1), NumberOf(step.at(key))});
  }
  return points;
}

std::string LossCurve(const Json& report) {
  const bool scaled = metric::IsError(TextOf(Member(report, "metric")));
  return CurveFigure(scaled ? "Training loss, on scaled targets" : "Training loss",
                     ByStep(report, "loss"));
}

std::string ValidationCurve(const Json& report) {
  std::string metric;
  std::vector<CurvePoint> points;
  for (const Json& validation : report.at("validations")) {
    for (const auto& [name, score] : validation.items()) {
      if (name == "step") continue;
      metric = name;
      points.push_back({validation.at("step").get<double>(), NumberOf(score)});
    }
  }
  return CurveFigure("Validation " + metric + "; the large dot's weights were saved", points,
                     report.at("best_step").get<double>());
}

std::string TrainingTimes(const Json& report) {
  const std::vector<CurvePoint> steps = ByStep(report, "seconds");
  double rest = 0;
  for (const CurvePoint& step : steps) rest += step.value;
  Times times;
  for (const auto& [stage, seconds] : report.at("stages").items()) {
    times.emplace_back(stage == "sampling" ? "waiting for batches" : stage, seconds.get<double>());
    rest -= times.back().second;
  }
  times.emplace_back("between those", std::max(rest, 0.0));
  times.emplace_back("final predictions", report.at("prediction_seconds").get<double>());
  return Bars("The first worker's time, without start-up and validation", times) +
         CurveFigure("Seconds a step", steps);
}

std::string InferenceTimes(const Json& inference, bool of_edges) {
  std::string figures;
  for (const Json& worker : inference.at("workers")) {
    Times times;
    for (const char* stage : {"loading", "computing", "saving"}) {
      times.emplace_back(stage, worker.at(stage).get<double>());
    }
    std::string title = worker.at("name").get<std::string>();
    if (!of_edges) absl::StrAppend(&title, ": ", worker.at("vertices").get<int64_t>(), " vertices");
    figures += Bars(title, times);
  }
  return figures;
}

std::string Details(const Json& report, const std::string& job_yaml) {
  std::string html = "<h2>Work</h2>\n<table>";
  const auto add_row = [&](const std::string& name, const std::string& value) {
    absl::StrAppend(&html, "\n<tr><td>", Escaped(absl::StrReplaceAll(name, {{"_", " "}})), "<td>",
                    Escaped(value));
  };
  if (report.contains("inference")) {
    add_row("strategy", report["inference"].at("strategy").get<std::string>());
  } else {
    add_row("steps", absl::StrCat(report.at("steps").size()));
    for (const auto& [name, count] : report.at("counters").items()) add_row(name, count.dump());
  }
  add_row("recoveries", report.at("recoveries").dump());
  return absl::StrCat(html, "</table>\n<h2>Job</h2>\n", Preformatted(job_yaml));
}

// Just the keys that the page speaks of.
v1::JobConfig ShownKeys(const std::string& job_yaml) {
  const YAML::Node keys = ParseYaml(job_yaml).value_or(YAML::Node());
  v1::JobConfig job;
  job.set_name(Field(keys, "name").Scalar());
  job.set_task(Field(keys, "task").Scalar());
  job.set_target(Field(keys, "target").Scalar());
  job.set_split(Field(keys, "split").Scalar());
  return job;
}

// Says what the scores, the counts of classes and the predictions are of, where that is not plain.
std::string TargetsNote(const v1::JobConfig& job) {
  std::string note;
  if (PredictsEdgeLabels(job)) {
    note = job.target().empty()
               ? "The targets are edges. "
               : "The targets are edges of type <b>" + Escaped(job.target()) + "</b>. ";
  }
  if (!job.split().empty()) note += "The split is the column <b>" + Escaped(job.split()) + "</b>.";
  return note.empty() ? "" : "<p>" + note + "</p>\n";
}

}  // namespace

absl::StatusOr<std::string> ReportPage(std::istream& report, const std::string& dataset,
                                       const std::string& job_yaml) {
  try {
    const Json json = Json::parse(report);
    const bool infers = json.contains("inference");
    const v1::JobConfig job = ShownKeys(job_yaml);
    const std::string title = absl::StrCat(job.name(), job.name().empty() ? "" : ": ", "Cleave ",
                                           infers ? "inference" : "training", " on ", dataset);
    return absl::StrCat(
        PageStart(title, kStyle), TargetsNote(job),
        Sentences("warnings", "Warnings", Member(json, "warnings")), MetricsTable(json),
        Sentences("decisions", "What was chosen", json.at("decisions")),
        Section("Curves", LossCurve(json) + ValidationCurve(json)), ScoreDetails(json),
        Section("Where the time went",
                infers ? InferenceTimes(json["inference"], PredictsEdgeLabels(job))
                       : TrainingTimes(json)),
        Details(json, job_yaml), "</html>\n");
  } catch (const Json::exception& error) {
    return absl::DataLossError(absl::StrCat("the server sent a bad report: ", error.what()));
  }
}

}  // namespace cleave
