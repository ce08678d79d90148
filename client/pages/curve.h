#pragma once

// The line charts of report.html. Each function returns an HTML figure with inline SVG, and takes
// its title as plain text.

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cleave {

struct CurvePoint {
  double step;
  double value;
};

// Plots a value, such as the loss, against ascending training steps. A long curve shows the mean
// and the range of each run of steps. Values that are not finite are left out. The point at
// `marked_step`, such as the best validation, is highlighted. Empty if no point is left.
std::string CurveFigure(const std::string& title, std::vector<CurvePoint> points,
                        std::optional<double> marked_step = {});

struct PrecisionAtRecall {
  double recall;
  double precision;
};

// A labelled horizontal line, such as a baseline's average precision.
struct CurveLevel {
  std::string name;
  double value;
};

// Both axes run from 0 to 1. Empty if there are no points.
std::string PrecisionRecallFigure(const std::string& title,
                                  std::span<const PrecisionAtRecall> points,
                                  std::span<const CurveLevel> levels);

}  // namespace cleave
