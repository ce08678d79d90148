#pragma once

// Infers which of a table's columns are features, and of what kind: number, vector, timestamp
// or category. The store later tells free text from categories, since that takes every value of
// every file. A "source" is one entry under `nodes` or `edges` in dataset.yaml.

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/columns.pb.h"
#include "client/files/column_notes.h"
#include "client/files/manifest.h"

namespace cleave {

// Whether the source has a file of features, or `table`, which is one of its files, has any column
// that could be a feature.
absl::StatusOr<bool> HasFeatures(const Table& table, const TableSource& source);

// The feature columns of each of one type's `sources`. A vector that a text model will
// compute has no width yet.
//
// A text file's column holds numbers, or dates, if no fewer of its cells look like those than like
// words. So one bad cell gives an error when it is read, and does not change the kind unnoticed.
absl::StatusOr<std::map<const TableSource*, std::vector<v1::Column>>> FindFeatureColumns(
    const TableSources& sources, const Note& note);

// All edge types share their feature columns, by name. Where two types use one name for columns of
// different kinds or widths, as DGL's graphs do with "feat", each is stored as "TYPE.NAME".
class EdgeColumnNames {
 public:
  static std::string Prefix(const std::string& type) { return type.empty() ? "" : type + "."; }

  // Add every column before asking for any name.
  void Add(const std::string& type, const v1::Column& column);
  std::string Of(const std::string& type, const std::string& name) const;

 private:
  // By name in lower case: the first type that had it, and its column.
  std::map<std::string, std::pair<std::string, v1::Column>> first_;
  std::set<std::string> clashing_;
};

}  // namespace cleave
