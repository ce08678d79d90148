#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cleave {

struct CurvePoint {
  double step;
  double value;
};

// A figure of values by step, which ascend. A long curve shows the mean and the range of each run
// of steps. Values that are not finite are left out.
std::string CurveFigure(const std::string& title, std::vector<CurvePoint> points,
                        std::optional<double> marked_step = {});

}  // namespace cleave
