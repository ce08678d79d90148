#pragma once

// Reads the feature columns of tables into the chunks of an import.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "client/files/row_run.h"
#include "client/files/text_model.h"

namespace cleave {

// For each file, call Begin, and then Read for each run of its rows. Text columns that are to be
// embedded go through a TextModel, which is started once and kept. For one thread at a time.
class FeatureReader {
 public:
  // Matches the type's `columns` to the table's, and returns the indices of those to scan.
  // In an import the file must have every number and vector, and any other column that it lacks is
  // read as missing values. A file that `appends` sends only the columns that it has, since missing
  // values would replace stored ones.
  absl::StatusOr<std::vector<int>> Begin(const Table& table, std::vector<v1::Column> columns,
                                         bool appends);

  // The most bytes that text embeddings, and vectors that are written as text, add to a chunk's
  // row.
  size_t embedded_bytes() const { return embedded_bytes_; }

  // Fills in the chunk's features, cells and columns.
  absl::Status Read(const RowRun& run, v1::VertexChunk& chunk);

 private:
  absl::Status ReadVector(const RowRun& run, size_t index, std::vector<float>& rows);

  std::vector<v1::Column> columns_;
  std::vector<int> places_;  // Of each in the table.
  int64_t width_ = 0;
  size_t embedded_bytes_ = 0;
  std::map<std::string, std::unique_ptr<TextModel>> text_models_;
  // Reused from run to run.
  std::vector<float> features_;
  std::vector<float> vectors_;
};

}  // namespace cleave
