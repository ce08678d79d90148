#pragma once

// Turns the attributes of an import's or an append's edge chunks into the records and rows of
// edge_attributes.h.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph_store/append/changed_features.h"
#include "graph_store/edge_attributes.h"
#include "graph_store/import/point_zero.h"

namespace cleave::store {

// The chunk's attributes, or if it has none, as many rows without any column. Their origin is the
// chunk's, unless they have their own.
v1::VertexChunk AttributesOf(const v1::EdgeChunk& chunk);

// A checked view of an edge chunk's attributes, which lives as long as they do.
struct EdgeAttributesView {
  // Refuses malformed arrays, a missing id, and a label or a feature that is infinite.
  static absl::StatusOr<EdgeAttributesView> Check(const v1::VertexChunk& attributes, int64_t edges);

  ColumnView ids;
  ColumnView labels;
  ChunkFeatures features;
};

// For each chunk call Start, and then Pack for each row that is kept. At the end call Finish. For
// one thread at a time. Run it under CatchScratchErrors.
class EdgePacker {
 public:
  // `dataset` says which attributes the edges may have, and gets what their values show: counts,
  // classes, the kind of ids, and the range of features. Rows go to `rows`. Both must outlive it.
  EdgePacker(v1::Dataset& dataset, Spool& rows);

  // `attributes` are those of a chunk of so many `edges`.
  absl::Status Start(v1::VertexChunk attributes, int64_t edges);
  // `type` is the row's edge type. The result's class has a provisional number.
  absl::StatusOr<EdgeAttributes> Pack(int64_t row, int32_t type, uint8_t split);
  // Sorts the classes. The result renumbers provisional classes, and those that `dataset` had.
  absl::StatusOr<ClassRenumbering> Finish();

 private:
  absl::Status CheckLabelColumn(int64_t row, int32_t type);
  absl::StatusOr<float> LabelOf(int64_t row, int32_t type);
  absl::StatusOr<std::string> IdOf(int64_t row, v1::EdgeType& type) const;
  void PackFeatures(int64_t row);
  uint64_t Digest();

  v1::Dataset& dataset_;
  Spool& rows_;
  const bool has_ids_;
  v1::VertexType features_;
  std::vector<ValueDictionary> classes_;  // By edge type.
  PointZeroWatch class_spellings_;

  v1::VertexChunk chunk_;
  std::optional<EdgeAttributesView> view_;
  ColumnMatch match_;
  // Reused from row to row.
  std::string packed_;
  std::string meaning_;
  std::vector<std::string_view> cells_;
};

}  // namespace cleave::store
