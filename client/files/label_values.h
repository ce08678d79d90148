#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "client/files/manifest.h"
#include "client/files/row_run.h"

namespace cleave {

// How one vertex type's labels are read if they are numbers and not classes: from the columns that
// the manifest names as `values`, or from a Parquet column `label` of lists or of fractions.
class LabelValues {
 public:
  static absl::StatusOr<LabelValues> Find(const std::vector<const VertexSource*>& sources);

  // Empty if the file's labels are classes.
  absl::StatusOr<std::vector<int>> ColumnsOf(const Table& table, const VertexSource& source) const;
  absl::Status Read(const Table& table, const VertexSource& source, const std::vector<int>& columns,
                    const RowRun& run, v1::VertexChunk& chunk) const;

 private:
  absl::Status Survey(Table& table, const VertexSource& source);

  bool in_label_ = false;
  int64_t list_width_ = 0;  // 0 unless they are lists.
};

}  // namespace cleave
