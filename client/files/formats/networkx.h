#pragma once

// Reads the edge lists of NetworkX's write_edgelist, whose lines end in a Python dictionary:
//   0 1 {'weight': 4}

#include <string_view>

#include "client/files/column_notes.h"
#include "client/files/input.h"

namespace cleave {

// Whether a line ends in such a dictionary.
bool HasAttributes(std::string_view line);

// Options that read the file as a table, in which `weight`, `time` and `type` are columns. Reads
// the file through to find which of them it has, and notes the other attributes.
absl::StatusOr<TextOptions> AttributesAsColumns(const Input& input, const Note& note);

}  // namespace cleave
