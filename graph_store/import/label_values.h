#pragma once

// Checks labels that are rows of numbers and not classes, as for regression and multi-label
// classification. A chunk has them if its `value_names` is not empty.

#include <cmath>

#include "graph_store/import/chunk_columns.h"

namespace cleave::store {

// Refuses such a chunk unless it has a float for each row and name, and no class labels.
inline absl::Status CheckValueShape(const v1::VertexChunk& chunk) {
  if (chunk.has_labels()) {
    return BadCell(chunk.origin(), 0, "label", "malformed chunk: it has both labels and values");
  }
  return CheckArray(chunk.origin(), "label", chunk.values(), chunk.rows(),
                    chunk.value_names_size() * int64_t{sizeof(float)});
}

// Whether a row of a checked chunk is labelled: all its values are finite, where an unlabelled
// row's are all NaN. Refuses a mixture. Clears `binary` if a value is neither 0 nor 1.
inline absl::StatusOr<bool> HasValues(const v1::VertexChunk& chunk, int64_t row, bool& binary) {
  const int64_t width = chunk.value_names_size();
  const bool present = !std::isnan(ValueAt<float>(chunk.values(), row * width));
  for (int64_t i = 0; i < width; ++i) {
    const auto value = ValueAt<float>(chunk.values(), row * width + i);
    if (present ? !std::isfinite(value) : !std::isnan(value)) {
      return BadCell(chunk.origin(), row, chunk.value_names(static_cast<int>(i)),
                     "a vertex has a finite number for each of its values, or for none");
    }
    binary = binary && (!present || value == 0 || value == 1);
  }
  return present;
}

}  // namespace cleave::store
