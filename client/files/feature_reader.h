#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "client/files/row_run.h"
#include "client/files/text_model.h"

namespace cleave {

// Fills chunks with a vertex file's feature columns.
class FeatureReader {
 public:
  // Begins a file, and returns the columns to scan. In an import it must have every number and
  // vector, and another column that it lacks is all gaps. A file that `appends` gives only those
  // that it has, since gaps would replace stored values.
  absl::StatusOr<std::vector<int>> Begin(const Table& table, std::vector<v1::Column> columns,
                                         bool appends);

  // What a row gains in a chunk beyond its size in the file.
  size_t embedded_bytes() const { return embedded_bytes_; }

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
