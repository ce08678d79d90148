#pragma once

// Saves a layout, which is each vertex's part or position, or each edge's part, as a table under
// the user's ids.

#include <memory>

#include "absl/status/statusor.h"
#include "cleave/v1/layout.pb.h"
#include "client/files/table_target.h"

namespace cleave {

// Call Add for each message of rows that MakeLayout streams, and then Finish. The file appears
// whole, at Finish, or not at all. For one thread at a time.
class LayoutFile {
 public:
  // Parquet or TSV if the name ends so, and otherwise CSV; text is gzipped if it ends in .gz.
  // INVALID_ARGUMENT if it cannot be written.
  static absl::StatusOr<std::unique_ptr<LayoutFile>> Create(const TableTarget& target,
                                                            v1::LayoutExport kind);

  virtual ~LayoutFile() = default;

  // Gives the ids the type that they had in this dataset's files.
  virtual void MatchIds(const v1::Dataset& dataset) = 0;
  virtual absl::Status Add(const v1::LayoutRows& rows) = 0;
  virtual absl::Status Finish() = 0;
};

}  // namespace cleave
