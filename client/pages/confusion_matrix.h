#pragma once

// The confusion matrix of report.html.

#include <cstdint>
#include <span>
#include <string>

namespace cleave {

// Returns an HTML figure with an SVG heat map, in which a cell's shade is its share of its row.
// `counts` is row-major, with a row for each true class and a column for each predicted one.
// `classes` must not be empty. The title and the class names are plain text.
std::string ConfusionMatrixFigure(const std::string& title, std::span<const std::string> classes,
                                  std::span<const int64_t> counts);

}  // namespace cleave
