#pragma once

// Reads what the rows of vertex tables and of edge tables have alike: an id, a label and features.

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/files/column_notes.h"
#include "client/files/columns.h"
#include "client/files/feature_reader.h"
#include "client/files/label_values.h"
#include "client/files/npy_file.h"

namespace cleave {

// Reads the ids or the labels that have this role.
absl::Status ReadRole(const RowRun& run, const TableSource& source, const Roles& roles,
                      const std::string& role, v1::ValueColumn& values);

// For the sources of one vertex or edge type. Call Survey, then Scan for each file of each source
// in order, and then Report. The sources and `note` must outlive it. For one thread at a time.
class AttributeReader {
 public:
  // Takes a run of rows with their attributes, which it may move from.
  using Take = std::function<absl::Status(const RowRun&, v1::VertexChunk&)>;

  explicit AttributeReader(const Note& note) : note_(note) {}

  // Decides the columns' kinds. `listing` are those of the `sources` that may have features.
  absl::Status Survey(const TableSources& sources, const TableSources& listing);
  // A source's feature columns. For vertices, those of a .npy file are not among them.
  const std::vector<v1::Column>& ColumnsOf(const TableSource& source) { return columns_[&source]; }

  // Scans `table`, which is the source's file of that `index`: the columns with `roles`, the
  // attributes, and the `others` that `take` reads.
  absl::Status Scan(Table& table, const TableSource& source, size_t index, const Roles& roles,
                    const std::vector<int>& others, const Take& take);
  // Notes a stray word among integer ids or labels.
  void Report() const;

 private:
  absl::StatusOr<std::vector<int>> BeginFeatures(const Table& table, const TableSource& source,
                                                 size_t index);
  absl::Status NoteColumns(const Table& table, const TableSource& source, std::vector<int> used);
  absl::Status ReadIds(const RowRun& run, const TableSource& source, const Roles& roles,
                       v1::VertexChunk& chunk) const;
  absl::Status ReadNpyRows(const TableSource& source, v1::VertexChunk& chunk);
  absl::Status CheckNpyRows(const TableSource& source) const;

  const Note& note_;
  IntegerWatch ids_{"id"};
  IntegerWatch labels_{"label"};
  std::map<const TableSource*, std::vector<v1::Column>> columns_;
  FeatureReader features_;
  LabelValues label_values_;
  // All of the type's arrays, as every chunk must name the same source.
  std::string npy_names_;
  // Of the manifest entry being read.
  std::optional<NpyFile> npy_;
  int64_t rows_for_npy_ = 0;
  std::vector<float> npy_rows_;  // Of the run being read.
};

}  // namespace cleave
