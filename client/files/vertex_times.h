#pragma once

// Reads the `time` of vertices and of targets. It travels as one more timestamp column of a chunk.

#include <string>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "client/files/columns.h"
#include "client/files/row_run.h"

namespace cleave {

// How one type's times are read.
class VertexTimes {
 public:
  // Decides once for all the type's files, since every chunk must describe the same column.
  static absl::StatusOr<VertexTimes> Find(const TableSources& sources);

  // Adds the column to a chunk that has its features already. If only other files of the type have
  // times, these rows get gaps, except in an append, where gaps would replace stored times.
  absl::Status Read(const TableSource& source, const Roles& roles, const RowRun& run,
                    v1::VertexChunk& chunk) const;

 private:
  absl::Status Survey(Table& table, const TableSource& source);

  v1::Column column_;  // Not `is_time` if no file has times.
};

}  // namespace cleave
