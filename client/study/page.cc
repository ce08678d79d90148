// A study as one HTML page.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/pages/html.h"
#include "client/study/study.h"

namespace cleave {
namespace {

constexpr char kStyle[] = R"(
.advice { border-left: 4px solid var(--best); padding: .1rem 1rem; background: #1b8a5a18; }
.table { overflow-x: auto; }
table { width: 100%; }
td { white-space: nowrap; }
tr > :nth-child(-n+4) { text-align: left; }
tr.best { font-weight: 600; background: #1b8a5a18; }
rect.best { fill: var(--best); }
dt { font-weight: 600; }
dd { margin: 0 0 .4rem; }
)";

constexpr char kGlossary[] = R"(<h2>What the figures mean</h2>
<dl>
<dt>Time to compute</dt><dd>The partition and the order, with any embeddings. Later jobs reuse a layout.</dd>
<dt>Edge cut</dt><dd>The share of the graph's edges whose ends lie on different workers.</dd>
<dt>Vertex balance, load balance</dt><dd>The largest part over the mean: of vertices, and of a step's sampled edges.</dd>
<dt>Sampled crossing</dt><dd>The share of the job's sampled edges whose ends lie on different workers.</dd>
<dt>Exchanged a step</dt><dd>Rows and their gradients sent between workers.</dd>
<dt>Epochs to amortise</dt><dd>Until the layout has paid for itself against hash in native order. A dash: its steps were no faster.</dd>
<dt>Whole job</dt><dd>The layout and every step, without loading or evaluation.</dd>
</dl>
)";

const char* ClassOf(const Study& study, const Trial& trial) {
  return &trial == &study.Best() ? R"( class="best")" : "";
}

std::string TableOf(const Study& study) {
  std::string html = "<div class=\"table\"><table>\n";
  for (size_t row = 0; const std::vector<std::string>& cells : StudyTable(study)) {
    const char* tag = row == 0 ? "th" : "td";
    absl::StrAppend(&html, "<tr", row == 0 ? "" : ClassOf(study, study.trials[row - 1]), ">");
    for (const std::string& cell : cells)
      absl::StrAppend(&html, "<", tag, ">", Escaped(cell), "</", tag, ">");
    html += "</tr>\n";
    ++row;
  }
  return html + "</table></div>\n";
}

std::string ChartOf(const Study& study, const StudyColumn& column) {
  constexpr int kRowHeight = 20;
  constexpr int kLabelsEnd = 270;
  constexpr int kLongestBar = 220;
  double most = 0;
  for (const Trial& trial : study.trials)
    most = std::max(most, column.value(study, trial).value_or(0));
  std::string html = absl::StrFormat(
      R"(<figure><figcaption>%s</figcaption><svg viewBox="0 0 560 %d" role="img" aria-label="%s">)",
      column.title, kRowHeight * study.trials.size(), column.title);
  for (int top = 0; const Trial& trial : study.trials) {
    const std::optional<double> value = column.value(study, trial);
    const double length = most > 0 ? kLongestBar * value.value_or(0) / most : 0;
    absl::StrAppendFormat(
        &html,
        "\n"
        R"(<text x="%d" y="%d" text-anchor="end">%s</text>)"
        R"(<rect%s x="%d" y="%d" width="%.1f" height="14"/><text x="%.1f" y="%d">%s</text>)",
        kLabelsEnd - 6, top + 14, Escaped(trial.choice.Name()), ClassOf(study, trial), kLabelsEnd,
        top + 3, length, kLabelsEnd + length + 4, top + 14, value ? column.format(*value) : "-");
    top += kRowHeight;
  }
  return html + "</svg></figure>\n";
}

}  // namespace

std::string StudyPage(const Study& study) {
  const std::string advice = study.Recommendation();
  const size_t flags = advice.find('\n');
  std::string html = absl::StrCat(
      PageStart("Cleave study: " + study.dataset, kStyle), "<div class=\"advice\"><p>",
      Escaped(advice.substr(0, flags)), "</p><p><code>", Escaped(advice.substr(flags + 1)),
      "</code></p></div>\n<h2>Trials</h2>\n<p>Step time is the median of ", study.timed_steps,
      " real steps. An epoch has ", study.steps_per_epoch, ". Lower is better throughout.</p>\n",
      TableOf(study), "<h2>Charts</h2>\n<div class=\"charts\">\n");
  for (const StudyColumn& column : StudyColumns()) {
    if (column.charted) html += ChartOf(study, column);
  }
  return absl::StrCat(html, "</div>\n", kGlossary, "</html>\n");
}

}  // namespace cleave
