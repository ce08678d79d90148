#pragma once

// A vertex type's table of targets during an import or an append. A target asks about one vertex at
// one time, and has the label and the split that the vertex would otherwise have.

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph_store/import/point_zero.h"
#include "graph_store/import/split_columns.h"
#include "graph_store/import/vertex_writer.h"
#include "graph_store/tables/chunk_spool.h"
#include "graph_store/tables/known_vertices.h"
#include "graph_store/tables/vertex_times.h"

namespace cleave::store {

// Takes out of a type's description all that describes labels and splits.
void ClearLabels(v1::VertexType& description);

// Holds the whole table in memory: the stored rows, and then the new ones in the order in which
// they came. Call Load and RemoveVertices in an append, and then Add and Write, from one thread.
// Run it under CatchScratchErrors.
class TargetTable {
 public:
  // What a row takes, at most, without its values.
  static constexpr int64_t kRowBytes = 48;

  absl::Status Load(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type);
  // Drops the stored targets of these vertices.
  void RemoveVertices(absl::FunctionRef<bool(int64_t)> is_removed);

  // Takes all those of `chunks` that are of type number `type`, once every vertex is known.
  // `vertices_have_labels` says whether the type's own rows have labels or a split.
  absl::Status Add(const ChunkSpool& chunks, std::span<const KnownVertices> types, int32_t type,
                   bool vertices_have_labels);

  // Whether it has changed a stored target.
  bool replaces() const { return replaces_; }

  // Writes the table and describes it, unless no row is left. `stable_id` numbers a vertex.
  absl::Status Write(absl::FunctionRef<int64_t(int64_t)> stable_id, int32_t type,
                     v1::VertexType& description, Draft& draft);

 private:
  // The checked columns of a chunk.
  struct ChunkView {
    static absl::StatusOr<ChunkView> Check(const v1::VertexChunk& chunk);

    const v1::VertexChunk& chunk;
    ColumnView ids;
    ColumnView times;
    ColumnView labels;
  };
  // For error messages: the rows from `first` on came from one chunk.
  struct Origin {
    int64_t first;
    v1::RowOrigin origin;
  };

  int64_t width() const { return described_.value_names_size(); }
  absl::Status NoteColumns(const v1::VertexChunk& chunk);
  absl::Status AddChunk(const v1::VertexChunk& chunk, const KnownVertices& vertices);
  // The row's vertex, or KnownVertices::kAbsent once the row has been noted as bad.
  absl::StatusOr<int64_t> VertexOf(const ChunkView& view, int64_t row,
                                   const KnownVertices& vertices);
  // The stored row, or -1.
  int64_t FindStored(int64_t vertex, int64_t time) const;
  absl::Status AddRow(const ChunkView& view, int64_t row, int64_t vertex, int64_t time);
  absl::Status SetLabel(const ChunkView& view, int64_t row, int64_t target);
  std::string NameOf(int64_t target) const;
  // The rows that remain, by `number` of their vertex and then by time.
  std::vector<uint32_t> Sorted(absl::FunctionRef<int64_t(int64_t)> number) const;
  absl::Status CheckAll(const KnownVertices& vertices) const;
  void DrawSplit();

  v1::VertexType described_;  // Its fields about labels count, and `dated_targets`.
  int64_t stored_ = 0;        // How many rows were loaded.
  ValueDictionary classes_;
  PointZeroWatch class_spellings_;
  std::optional<SplitByTime> by_time_;
  // By row.
  std::vector<uint32_t> vertices_;
  std::vector<int64_t> times_;
  std::vector<int32_t> labels_;
  std::vector<float> values_;
  SplitColumns splits_{TargetSplitArrayOf};
  std::vector<SplitsOfId> splits_by_id_;
  std::vector<bool> gone_;
  std::vector<Origin> origins_;
  BadRows unknown_;
  BadRows timeless_;
  BadRows early_;
  bool replaces_ = false;
};

// Which of `types` these chunks of targets are of. Refuses a chunk that is of none.
absl::StatusOr<std::set<int32_t>> TypesOfTargets(const ChunkSpool& chunks,
                                                 std::span<const KnownVertices> types);

}  // namespace cleave::store
