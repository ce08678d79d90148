#pragma once

// Reads foreign keys: the columns that a manifest lists under `references`.

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "client/files/columns.h"
#include "client/files/row_run.h"

namespace cleave {

// Keys have gaps, and text files spell those in ways that ids never are: "NULL" or "NA" for the
// gap, and "17.0" for the other values, once pandas has seen one. Both could also be ids of their
// own, so they are read as a gap and as 17 only if the type that they refer to has integer ids.
class KeyReader {
 public:
  // `manifest` must outlive it.
  explicit KeyReader(const Manifest& manifest)
      : manifest_(manifest), integer_ids_(manifest.stored_integer_ids) {}

  // Fills in the chunk's `references`.
  absl::Status Read(const TableSource& source, const Roles& roles, const RowRun& run,
                    v1::VertexChunk& chunk);

 private:
  absl::Status RespellIntegers(v1::Reference& reference);
  // Reads the type's ids, the first time that it is asked about.
  absl::StatusOr<bool> HasIntegerIds(const std::string& type);

  const Manifest& manifest_;
  std::map<std::string, bool> integer_ids_;  // By vertex type.
};

}  // namespace cleave
