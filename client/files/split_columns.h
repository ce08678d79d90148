#pragma once

// Tables with several split columns, as benchmarks have for their repeated runs. The store keeps
// all of a vertex type's, and one for edges.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "client/files/manifest.h"
#include "client/files/row_run.h"

namespace cleave {

// Finds the columns that are named like "split0" or "split_1" and hold splits. They become the
// source's `split_columns`, in the order of their numbers and after any column "split". If the
// manifest says where the split is, they become `spare_splits`.
absl::Status FindSplitColumns(TableSource& source);

// Puts the column `name` first among the source's splits, if it has one that holds splits. Returns
// whether it has.
absl::StatusOr<bool> PreferSplitColumn(TableSource& source, const std::string& name);

// The names of the splits that one vertex type's sources give together. The ordinary split, of a
// source without `split_columns`, is called "split" and comes first. Empty if there is only that.
absl::StatusOr<std::vector<std::string>> SplitNames(const TableSources& sources);

// Reads the splits of one vertex file.
class SplitReader {
 public:
  // `names` are the type's SplitNames.
  static absl::StatusOr<SplitReader> Of(const Table& table, const TableSource& source,
                                        const std::vector<std::string>& names);

  // Those to scan, with kNoColumn for a split that the file lacks.
  const std::vector<int>& columns() const { return columns_; }
  // `chunk` has the ordinary split already, if the source gives one.
  absl::Status Read(const RowRun& run, v1::VertexChunk& chunk) const;

 private:
  std::vector<std::string> names_;
  std::vector<int> columns_;  // For each name.
  bool sends_names_ = false;
};

}  // namespace cleave
