#pragma once

// Whether a vertex type's labels suit a kind of task. Each returns INVALID_ARGUMENT, saying what to
// change, if they do not.

#include "absl/status/status.h"
#include "cleave/v1/dataset.pb.h"

namespace cleave {

// One class for each vertex.
absl::Status CheckClassLabels(const v1::VertexType& type);
// One for each edge.
absl::Status CheckEdgeClassLabels(const v1::VertexType& rows);
// A row of 0 and 1.
absl::Status CheckBinaryLabels(const v1::VertexType& type);
// A row of numbers, or classes whose names are all numbers.
absl::Status CheckNumericLabels(const v1::VertexType& type);

}  // namespace cleave
