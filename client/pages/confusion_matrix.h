#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace cleave {

// A heat map, in which a cell's shade is its share of its row. `counts` has a row for each true
// class and a column for each predicted one, row after row. `classes` is not empty.
std::string ConfusionMatrixFigure(const std::string& title, std::span<const std::string> classes,
                                  std::span<const int64_t> counts);

}  // namespace cleave
