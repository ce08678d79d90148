#include "client/pages/confusion_matrix.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/pages/html.h"

namespace cleave {
namespace {

constexpr int kLongestLabel = 22;  // In characters. A tooltip has the whole name.
// In pixels. Cells shrink to keep the grid within kGridWidth, until their labels would not be
// legible.
constexpr int kLargestCell = 56;
constexpr int kSmallestCell = 10;
constexpr int kGridWidth = 900;
constexpr int kAxisTitle = 24;
// Two figures up to this wide stand side by side.
constexpr int kHalfPage = 580;

struct Geometry {
  int cell;
  int font;
  // The space for labels, to the left of the grid and above it.
  int left;
  int top;
  // Whether the columns' labels are turned upright, being wider than a cell.
  bool upright;
  bool shows_counts;
};

int Characters(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

std::string Label(const std::string& name) {
  std::string label = Printable(name);
  std::vector<size_t> starts;
  for (size_t i = 0; i < label.size(); ++i) {
    if (StartsCharacter(label[i])) starts.push_back(i);
  }
  if (std::ssize(starts) <= kLongestLabel) return label;
  // Names often differ only at their ends, so it is the middle that goes.
  constexpr int kHead = kLongestLabel / 2;
  constexpr int kTail = kLongestLabel - kHead - 1;
  return label.substr(0, starts[kHead]) + "…" + label.substr(starts[starts.size() - kTail]);
}

Geometry GeometryOf(std::span<const std::string> labels, int64_t largest_count) {
  const int classes = std::ssize(labels);
  const int digits = std::ssize(absl::StrCat(largest_count));
  // A character is about two thirds as wide as its font is high.
  const int count_width = 8 * digits + 6;
  const int wanted = std::max(count_width, std::clamp(360 / classes, 24, kLargestCell));
  const int cell = std::max(kSmallestCell, std::min(wanted, kGridWidth / classes));
  const int font = std::min(12, cell - 1);
  int label_width = 0;
  for (const std::string& label : labels) {
    label_width = std::max(label_width, Characters(label) * font * 2 / 3);
  }
  const bool upright = label_width > cell;
  return {.cell = cell,
          .font = font,
          .left = kAxisTitle + label_width + 6,
          .top = kAxisTitle + (upright ? label_width : font) + 6,
          .upright = upright,
          .shows_counts = count_width <= cell};
}

std::string Axes(std::span<const std::string> classes, std::span<const std::string> labels,
                 const Geometry& at) {
  const int side = at.cell * std::ssize(classes);
  std::string svg = absl::StrFormat(
      R"svg(<text class="axis" x="%d" y="8">predicted class</text>)svg"
      R"svg(<text class="axis" transform="translate(8 %d) rotate(-90)">true class</text>)svg"
      R"svg(<path class="frame" d="M%d %dh%dv%dh-%dz"/>)svg",
      at.left + side / 2, at.top + side / 2, at.left, at.top, side, side, side);
  for (int i = 0; i < std::ssize(classes); ++i) {
    const std::string text =
        absl::StrCat(Escaped(labels[i]), "<title>", Escaped(classes[i]), "</title></text>");
    const int middle = i * at.cell + at.cell / 2;
    absl::StrAppendFormat(
        &svg,
        R"svg(<text x="%d" y="%d" text-anchor="end">%s)svg"
        R"svg(<text transform="translate(%d %d) rotate(%d)" text-anchor="%s">%s)svg"
        "\n",
        at.left - 6, at.top + middle, text, at.left + middle, at.top - (at.upright ? 6 : at.font),
        at.upright ? -90 : 0, at.upright ? "start" : "middle", text);
  }
  return svg;
}

std::string HeatMapRow(int row, std::span<const int64_t> counts,
                       std::span<const std::string> labels, const Geometry& at) {
  const double total = std::reduce(counts.begin(), counts.end(), 0.0);
  std::string svg;
  for (int column = 0; column < std::ssize(counts); ++column) {
    if (counts[column] == 0) continue;
    const int x = at.left + column * at.cell;
    const int y = at.top + row * at.cell;
    const double share = static_cast<double>(counts[column]) / total;
    // The faintest cell stays visible, and the darkest one's count legible.
    const double opacity = 0.08 + 0.62 * share;
    absl::StrAppendFormat(&svg,
                          R"(<rect%s x="%d" y="%d" width="%d" height="%d" opacity="%.2f">)"
                          "<title>%s predicted as %s: %d (%.1f%%)</title></rect>",
                          row == column ? R"( class="right")" : "", x, y, at.cell, at.cell, opacity,
                          Escaped(labels[row]), Escaped(labels[column]), counts[column],
                          100 * share);
    if (!at.shows_counts) continue;
    absl::StrAppendFormat(&svg, R"(<text class="count" x="%d" y="%d">%d</text>)", x + at.cell / 2,
                          y + at.cell / 2, counts[column]);
  }
  return svg + "\n";
}

}  // namespace

std::string ConfusionMatrixFigure(const std::string& title, std::span<const std::string> classes,
                                  std::span<const int64_t> counts) {
  std::vector<std::string> labels(classes.size());
  std::ranges::transform(classes, labels.begin(), Label);
  const Geometry at = GeometryOf(labels, std::ranges::max(counts));
  std::string svg = Axes(classes, labels, at);
  for (int row = 0; row < std::ssize(classes); ++row) {
    svg += HeatMapRow(row, counts.subspan(row * classes.size(), classes.size()), labels, at);
  }
  const int side = at.cell * std::ssize(classes) + 1;
  const int width = at.left + side;
  return absl::StrFormat(
      R"(<figure class="confusion%s"><figcaption>%s</figcaption><svg viewBox="0 0 %d %d" )"
      R"(style="width: %dpx; font-size: %dpx" role="img" aria-label="%s">%s</svg></figure>)"
      "\n",
      width > kHalfPage ? " wide" : "", Escaped(title), width, at.top + side, width, at.font,
      Escaped(title), svg);
}

}  // namespace cleave
