#pragma once

// Reads labels that are rows of numbers, as for regression and multi-label classification.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "client/files/manifest.h"
#include "client/files/row_run.h"

namespace cleave {

// How one type's numeric labels are read. They come from the columns that the manifest lists
// under `values`, or from a Parquet column `label` that holds lists or fractions.
class LabelValues {
 public:
  // Decides once for all the type's files, so that they are all read alike.
  static absl::StatusOr<LabelValues> Find(const TableSources& sources);

  // The table's columns that hold the values. Empty if its labels are classes.
  absl::StatusOr<std::vector<int>> ColumnsOf(const Table& table, const TableSource& source) const;
  // Fills in the chunk's `value_names` and `values` from those columns.
  absl::Status Read(const Table& table, const TableSource& source, const std::vector<int>& columns,
                    const RowRun& run, v1::VertexChunk& chunk) const;

 private:
  absl::Status Survey(Table& table, const TableSource& source);

  bool in_label_ = false;
  int64_t list_width_ = 0;  // 0 unless they are lists.
};

}  // namespace cleave
