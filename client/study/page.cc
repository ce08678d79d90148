// A study as one HTML page.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/files/text.h"
#include "client/study/study.h"

namespace cleave {
namespace {

constexpr char kStyle[] = R"(
:root { color-scheme: light dark; --bar: #8aa4c2; --best: #1b8a5a; --rule: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; }
h2 { font-size: 1.15rem; margin-top: 2rem; }
.advice { border-left: 4px solid var(--best); padding: .1rem 1rem; background: #1b8a5a18; }
.table { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .5rem; border-bottom: 1px solid var(--rule); text-align: right; }
td { white-space: nowrap; }
tr > :nth-child(-n+4) { text-align: left; }
tr.best { font-weight: 600; background: #1b8a5a18; }
.charts { display: grid; gap: 1.5rem 2.5rem; grid-template-columns: repeat(auto-fit, minmax(min(30rem, 100%), 1fr)); }
figure { margin: 0; }
figcaption { font-weight: 600; margin-bottom: .3rem; }
svg { width: 100%; font-size: 12px; fill: currentColor; }
rect { fill: var(--bar); }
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

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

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

std::string ChartOf(const Study& study, const Column& column) {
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
  const std::string title = "Cleave study: " + Escaped(study.dataset);
  const std::string advice = study.Recommendation();
  const size_t flags = advice.find('\n');
  std::string html = absl::StrCat(
      "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
      "<meta name=\"viewport\" content=\"width=device-width\">\n<title>", title,
      "</title>\n<style>", kStyle, "</style>\n<h1>", title, "</h1>\n<div class=\"advice\"><p>",
      Escaped(advice.substr(0, flags)), "</p><p><code>", Escaped(advice.substr(flags + 1)),
      "</code></p></div>\n<h2>Trials</h2>\n<p>Step time is the median of ", study.timed_steps,
      " real steps. An epoch has ", study.steps_per_epoch, ". Lower is better throughout.</p>\n",
      TableOf(study), "<h2>Charts</h2>\n<div class=\"charts\">\n");
  for (const Column& column : StudyColumns()) {
    if (column.charted) html += ChartOf(study, column);
  }
  return absl::StrCat(html, "</div>\n", kGlossary, "</html>\n");
}

}  // namespace cleave
