#include "client/pages/score_sections.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/pages/confusion_matrix.h"
#include "client/pages/curve.h"
#include "client/pages/html.h"
#include "client/pages/report_json.h"
#include "common/graph/metric_names.h"

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;

// Each split's key in the report, and its title.
constexpr std::array<std::pair<const char*, const char*>, 2> kSplits = {
    {{"val", "Validation"}, {"test", "Test"}}};

// A table of more classes than the first folds the rest away, and ends at the second.
constexpr size_t kClassesShown = 20;
constexpr size_t kClassesListed = 1000;

std::string Score(std::string_view name, const Json& score) {
  if (!score.is_number()) return "&ndash;";
  return metric::IsError(name) ? absl::StrFormat("%.5g", NumberOf(score))
                               : absl::StrFormat("%.4f", NumberOf(score));
}

// Those of either split: one that has a single class lacks some.
std::vector<std::string> MetricNames(const Json& report) {
  std::vector<std::string> names;
  for (const Json& scores : Member(report, "metrics")) {
    for (const auto& [name, score] : scores.items()) {
      if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    }
  }
  return names;
}

// What a reader needs to know to interpret the table of metrics.
std::string MetricsNotes(const Json& report) {
  std::string notes;
  if (const Json& name = Member(report, "metric"); !Member(report, "metrics", "val").empty()) {
    if (name.is_string()) notes += "Validation " + Escaped(TextOf(name)) + " chose the weights. ";
  }
  if (const Json& positive = Member(report, "positive_class"); !positive.is_null()) {
    absl::StrAppend(&notes, "The positive class is <b>", Escaped(TextOf(positive)), "</b>. ");
  }
  if (const Json& edges = Member(report, "edge_splits"); !edges.empty()) {
    absl::StrAppendFormat(&notes, "Edges: %d training, %d validation, %d test, %d left out.",
                          edges.at("train").get<int64_t>(), edges.at("val").get<int64_t>(),
                          edges.at("test").get<int64_t>(), edges.at("left_out").get<int64_t>());
  }
  return notes.empty() ? "" : "<p>" + notes + "</p>\n";
}

std::string PrecisionRecall(const Json& report, const char* split, const char* title) {
  const Json& curve = Member(report, "precision_recall_curve", split);
  std::vector<PrecisionAtRecall> points;
  for (const Json& recall : Member(curve, "recall")) {
    points.push_back({NumberOf(recall), NumberOf(curve.at("precision").at(points.size()))});
  }
  std::vector<CurveLevel> levels;
  for (const auto& [name, scores] : Member(report, "baselines").items()) {
    const Json& level = Member(scores, split, "average_precision");
    if (level.is_number()) levels.push_back({name + " baseline", NumberOf(level)});
  }
  std::string caption = title;
  if (const Json& area = Member(report, "metrics", split, "average_precision"); area.is_number()) {
    absl::StrAppendFormat(&caption, ": average precision %.4f", NumberOf(area));
  }
  return PrecisionRecallFigure(caption, points, levels);
}

std::string ClassTable(std::span<const Json* const> classes) {
  std::string html =
      R"(<table class="classes"><tr><th>Class<th>Precision<th>Recall<th>F1<th>Support)";
  for (const Json* own : classes) {
    html += "\n<tr><td>" + Escaped(TextOf(own->at("class")));
    for (const char* name : {"precision", "recall", "f1"}) {
      html += "<td>" + Score(name, own->at(name));
    }
    absl::StrAppend(&html, "<td>", own->at("support").get<int64_t>());
  }
  return html + "</table>\n";
}

std::string ByClass(const Json& report, const char* split, const char* title) {
  std::vector<const Json*> classes;
  for (const Json& own : Member(report, "by_class", split)) classes.push_back(&own);
  if (classes.empty()) return "";
  if (classes.size() <= kClassesShown) return Figure(title, ClassTable(classes));
  std::ranges::stable_sort(classes, std::greater(),
                           [](const Json* own) { return own->at("support").get<int64_t>(); });
  const std::span listed = std::span(classes).first(std::min(classes.size(), kClassesListed));
  return Figure(
      absl::StrCat(title, ": the ", kClassesShown, " commonest of ", classes.size()),
      absl::StrCat(ClassTable(listed.first(kClassesShown)), "<details><summary>",
                   listed.size() - kClassesShown, " more",
                   listed.size() < classes.size() ? "; report.json has them all" : "", "</summary>",
                   ClassTable(listed.subspan(kClassesShown)), "</details>"));
}

std::string Confusion(const Json& report, const char* split, const char* title) {
  const Json& matrix = Member(report, "confusion_matrix", split);
  if (matrix.empty()) return "";
  std::vector<std::string> classes;
  for (const Json& name : report.at("classes")) classes.push_back(TextOf(name));
  std::vector<int64_t> counts;
  for (size_t row = 0; row < classes.size(); ++row) {
    for (size_t column = 0; column < classes.size(); ++column) {
      counts.push_back(matrix.at(row).at(column).get<int64_t>());
    }
  }
  return ConfusionMatrixFigure(title, classes, counts);
}

}  // namespace

std::string MetricsTable(const Json& report) {
  const Json& baselines = Member(report, "baselines");
  std::string html = R"(<table class="metrics"><tr><th>Metric)";
  // For each column, its cells' opening tag and its scores by name.
  std::vector<std::pair<const char*, const Json*>> columns;
  for (const auto& [split, title] : kSplits) {
    if (Member(report, "metrics", split).empty()) continue;
    absl::StrAppend(&html, "<th>", title);
    columns.emplace_back("<td>", &Member(report, "metrics", split));
    for (const auto& [name, scores] : baselines.items()) {
      absl::StrAppend(&html, R"(<th class="baseline">)", Escaped(name), " baseline");
      columns.emplace_back(R"(<td class="baseline">)", &Member(scores, split));
    }
  }
  if (columns.empty()) return "";
  for (const std::string& name : MetricNames(report)) {
    const bool chosen = Member(report, "metric") == name;
    absl::StrAppend(&html, chosen ? "\n<tr class=\"chosen\"><td>" : "\n<tr><td>", Escaped(name));
    for (const auto& [tag, scores] : columns) html += tag + Score(name, Member(*scores, name));
  }
  return html + "</table>\n" + MetricsNotes(report);
}

std::string ScoreDetails(const Json& report) {
  const auto section = [&](std::string_view heading, const auto& figure) {
    std::string figures;
    for (const auto& [split, title] : kSplits) figures += figure(report, split, title);
    return Section(heading, figures);
  };
  return section("Precision and recall", PrecisionRecall) + section("By class", ByClass) +
         section("Confusion matrix", Confusion);
}

}  // namespace cleave
