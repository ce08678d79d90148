#pragma once

// Infers which of a vertex file's columns are features, and of what kind: number, vector, timestamp
// or category. The store later tells free text from categories, since that takes every value of
// every file. A "source" is one entry under `nodes` in dataset.yaml.

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/columns.pb.h"
#include "client/files/column_notes.h"
#include "client/files/manifest.h"

namespace cleave {

// Whether the source has a file of features, or `table`, which is one of its files, has any column
// that could be a feature.
absl::StatusOr<bool> HasFeatures(const Table& table, const VertexSource& source);

// The feature columns of each of one vertex type's `sources`. A vector that a text model will
// compute has no width yet.
//
// A text file's column holds numbers, or dates, if no fewer of its cells look like those than like
// words. So one bad cell gives an error when it is read, and does not change the kind unnoticed.
absl::StatusOr<std::map<const VertexSource*, std::vector<v1::Column>>> FindFeatureColumns(
    const std::vector<const VertexSource*>& sources, const Note& note);

}  // namespace cleave
