#include "client/pages/curve.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_format.h"
#include "client/pages/html.h"

namespace cleave {
namespace {

constexpr size_t kMostPoints = 400;
constexpr size_t kMostDots = 60;

// Maps a range, widened to round numbers, onto the pixels from `from` to `to`.
class Axis {
 public:
  Axis(double least, double most, double least_tick, double from, double to)
      : from_(from), to_(to) {
    const double span = std::max({most - least, std::abs(most) * 1e-3, 1e-9});
    const double power = std::pow(10, std::floor(std::log10(span / 5)));
    const double ratio = span / 5 / power;
    tick_ = std::max(least_tick, power * (ratio > 5 ? 10 : ratio > 2 ? 5 : ratio > 1 ? 2 : 1));
    first_ = std::floor(least / tick_);
    intervals_ = std::max(1, static_cast<int>(std::ceil(most / tick_) - first_));
  }

  double At(double value) const {
    return from_ + (value / tick_ - first_) / intervals_ * (to_ - from_);
  }

  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    for (int i = 0; i <= intervals_; ++i) ticks.push_back((first_ + i) * tick_);
    return ticks;
  }

 private:
  double from_;
  double to_;
  double tick_;
  double first_;  // In ticks.
  int intervals_;
};

std::string Grid(const Axis& x, const Axis& y, std::string_view x_title) {
  std::string svg;
  for (const double tick : y.Ticks()) {
    absl::StrAppendFormat(
        &svg,
        R"(<path class="grid" d="M56 %.1fH536"/><text x="50" y="%.1f" text-anchor="end">%g</text>)",
        y.At(tick), y.At(tick) + 4, tick);
  }
  for (const double tick : x.Ticks()) {
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="238" text-anchor="middle">%.12g</text>)",
                          x.At(tick), tick);
  }
  return absl::StrCat(svg, R"(<text x="296" y="256" text-anchor="middle">)", x_title, "</text>\n");
}

std::string Line(std::span<const CurvePoint> points, const Axis& x, const Axis& y) {
  const size_t run = (points.size() + kMostPoints - 1) / kMostPoints;
  std::string means;
  std::string ranges;
  for (size_t first = 0; first < points.size(); first += run) {
    const std::span some = points.subspan(first, std::min(run, points.size() - first));
    double sum = 0;
    for (const CurvePoint& point : some) sum += point.value;
    const double across = x.At((some.front().step + some.back().step) / 2);
    absl::StrAppendFormat(&means, "%.1f,%.1f ", across,
                          y.At(sum / static_cast<double>(some.size())));
    const auto [low, high] = std::ranges::minmax(some, {}, &CurvePoint::value);
    if (run > 1)
      absl::StrAppendFormat(&ranges, "M%.1f %.1fV%.1f", across, y.At(low.value), y.At(high.value));
  }
  return absl::StrCat(R"(<path class="range" d=")", ranges, R"("/><polyline points=")", means,
                      "\"/>\n");
}

std::string Chart(const std::string& title, const std::string& svg) {
  return Figure(title,
                absl::StrFormat(R"(<svg viewBox="0 0 560 262" role="img" aria-label="%s">%s</svg>)",
                                Escaped(title), svg));
}

}  // namespace

std::string CurveFigure(const std::string& title, std::vector<CurvePoint> points,
                        std::optional<double> marked_step) {
  std::erase_if(points, [](const CurvePoint& point) { return !std::isfinite(point.value); });
  if (points.empty()) return "";
  const auto [low, high] = std::ranges::minmax(points, {}, &CurvePoint::value);
  const Axis x(0, points.back().step, 1, 56, 536);
  const Axis y(low.value, high.value, 0, 220, 10);
  std::string svg = Grid(x, y, "step") + Line(points, x, y);
  for (const auto& [step, value] : points) {
    const bool marked = step == marked_step;
    if (!marked && points.size() > kMostDots) continue;
    absl::StrAppendFormat(
        &svg, R"(<circle%s cx="%.1f" cy="%.1f" r="%d"><title>step %.0f: %.4g</title></circle>)",
        marked ? R"( class="best")" : "", x.At(step), y.At(value), marked ? 5 : 2, step, value);
  }
  return Chart(title, svg);
}

std::string PrecisionRecallFigure(const std::string& title,
                                  std::span<const PrecisionAtRecall> points,
                                  std::span<const CurveLevel> levels) {
  if (points.empty()) return "";
  const Axis x(0, 1, 0, 56, 536);
  const Axis y(0, 1, 0, 220, 10);
  std::string svg = Grid(x, y, "recall");
  svg +=
      R"svg(<text transform="translate(16 115) rotate(-90)" text-anchor="middle">precision</text>)svg";
  for (const auto& [name, value] : levels) {
    // The label goes on the side of its line that has more space.
    absl::StrAppendFormat(
        &svg, R"(<path class="level" d="M56 %.1fH536"/><text x="60" y="%.1f">%s %.4f</text>)",
        y.At(value), y.At(value) + (value > 0.5 ? 14 : -5), Escaped(name), value);
  }
  // As in average precision, each precision holds for the recall gained since the point before.
  absl::StrAppendFormat(&svg, R"(<path class="precision" d="M56 %.1f)", y.At(points[0].precision));
  for (const auto& [recall, precision] : points) {
    absl::StrAppendFormat(&svg, "V%.1fH%.1f", y.At(precision), x.At(recall));
  }
  return Chart(title, svg + "\"/>");
}

}  // namespace cleave
