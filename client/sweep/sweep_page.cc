// A sweep as one HTML page.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/describe.h"
#include "client/pages/html.h"
#include "client/sweep/sweep.h"
#include "common/graph/metric_names.h"

namespace cleave {
namespace {

constexpr char kSweepStyle[] = R"(
.table, pre { overflow-x: auto; }
td { white-space: nowrap; }
li { overflow-wrap: anywhere; }
figure { max-width: 42rem; }
tr.best { font-weight: 600; background: #1b8a5a18; }
circle { fill: #3b76b8; opacity: .6; }
.mean { stroke: var(--best); stroke-width: 2; }
.grid { stroke: var(--rule); }
.warnings { border-left: 4px solid #d08a00; background: #d08a0022; padding: .1rem 1rem; }
.warnings h2 { margin: .7rem 0 0; }
)";

// The first row has the headings.
std::string SweepHtmlTable(const std::vector<std::vector<std::string>>& rows, bool first_is_best) {
  std::string html = "<div class=\"table\"><table>";
  for (size_t row = 0; row < rows.size(); ++row) {
    html += row == 1 && first_is_best ? "\n<tr class=\"best\">" : "\n<tr>";
    for (const std::string& cell : rows[row]) html += (row == 0 ? "<th>" : "<td>") + Escaped(cell);
  }
  return html + "</table></div>\n";
}

std::string FailuresSection(const Sweep& sweep) {
  std::string items;
  for (const std::string& sentence : SweepFailures(sweep)) items += "\n<li>" + Escaped(sentence);
  if (items.empty()) return "";
  return "<section class=\"warnings\"><h2>Failed runs</h2><ul>" + items + "</ul></section>\n";
}

// A row for each of the best settings, with a dot for each run and a bar at their mean.
std::string ValidationDots(const Sweep& sweep) {
  constexpr size_t kMostRows = 30;
  constexpr int kRowHeight = 20;
  constexpr int kLeft = 40;
  constexpr int kWidth = 500;
  std::vector<const SweepSetting*> shown;
  double least = INFINITY;
  double most = -INFINITY;
  for (const SweepSetting& setting : sweep.settings) {
    if (setting.scored() == 0 || shown.size() == kMostRows) break;
    shown.push_back(&setting);
    for (const SweepRun& run : setting.runs) {
      least = std::min(least, run.val_score.value_or(least));
      most = std::max(most, run.val_score.value_or(most));
    }
  }
  if (shown.empty()) return "";
  const auto x = [&](double score) {
    return kLeft + kWidth * (most > least ? (score - least) / (most - least) : 0.5);
  };
  std::string svg;
  int y = kRowHeight / 2;
  for (int rank = 1; const SweepSetting* setting : shown) {
    absl::StrAppendFormat(&svg,
                          "\n<g><title>%s</title>"
                          R"(<text y="%d">%d</text><path class="grid" d="M%d %dh%d"/>)"
                          R"(<path class="mean" d="M%.1f %dv14"/>)",
                          Escaped(LabelOf(setting->varied)), y + 4, rank++, kLeft, y, kWidth,
                          x(*setting->Validation().mean), y - 7);
    for (const SweepRun& run : setting->runs) {
      if (!run.has_score()) continue;
      absl::StrAppendFormat(&svg, R"(<circle cx="%.1f" cy="%d" r="4"/>)", x(*run.val_score), y);
    }
    svg += "</g>";
    y += kRowHeight;
  }
  return Figure(
      "By rank: a dot for each run, and a bar at their mean",
      absl::StrFormat(
          R"(<svg viewBox="0 0 560 %d" role="img" aria-label="Validation scores">%s)"
          R"(<text x="%d" y="%d">%s</text><text x="%d" y="%d" text-anchor="end">%s</text>)"
          "</svg>",
          y + kRowHeight, svg, kLeft, y + 4, FormatScore(sweep.metric, least), kLeft + kWidth,
          y + 4, FormatScore(sweep.metric, most)));
}

std::string RunsSection(const Sweep& sweep) {
  const auto text = [&](std::optional<double> score) {
    return score ? FormatScore(sweep.metric, *score) : "-";
  };
  std::vector<std::vector<std::string>> rows = {{"name", "job", "state", "val", "test"}};
  for (const SweepSetting& setting : sweep.settings) {
    for (const SweepRun& run : setting.runs) {
      rows.push_back(
          {run.name, run.id, StateName(run.state), text(run.val_score), text(run.test_score)});
    }
  }
  return "<h2>Runs</h2>\n" + SweepHtmlTable(rows, /*first_is_best=*/false);
}

}  // namespace

std::string SweepPage(const Sweep& sweep) {
  const SweepSetting* best = sweep.Best();
  return absl::StrCat(
      PageStart("Cleave sweep: " + sweep.name, kSweepStyle),
      "<p>Settings are ranked by their mean ", "validation ", Escaped(sweep.metric), ", of which ",
      metric::IsError(sweep.metric) ? "lower" : "higher",
      " is better. After ± is the standard deviation over a setting's runs.</p>\n",
      SweepHtmlTable(SweepTable(sweep), best != nullptr), FailuresSection(sweep),
      Section("Validation " + Escaped(sweep.metric), ValidationDots(sweep)), RunsSection(sweep),
      best != nullptr ? "<h2>The best setting's job</h2>\n" + Preformatted(best->job_yaml) : "",
      "</html>\n");
}

}  // namespace cleave
