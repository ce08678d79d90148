#pragma once

#include <algorithm>
#include <vector>

namespace cleave {

// Sorts the values and removes repeats.
template <typename T>
void SortDistinct(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

}  // namespace cleave
