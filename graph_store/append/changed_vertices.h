#pragma once

// The vertices' half of an append. changes.h puts the halves together.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph_store/append/changed_ids.h"
#include "graph_store/import/split_columns.h"
#include "graph_store/import/vertex_writer.h"
#include "graph_store/scratch/spool.h"
#include "graph_store/tables/known_vertices.h"
#include "graph_store/tables/vertex_times.h"

namespace cleave::store {

// The memory in which an append's edges, and then its features, are sorted.
inline constexpr int64_t kAppendSortBytes = 32 << 20;

// Collects an append's changes to one vertex type: new vertices, removed ones, and new features,
// labels or splits for old ones. Labels and splits are held in memory and rewritten in full. Of the
// features only the changed rows are kept, on disk. A "place" is a vertex's provisional number (see
// ChangedIds). Call Load, Add and then Write, from one thread.
class ChangedVertices {
 public:
  explicit ChangedVertices(const ScratchDisk& disk) : disk_(disk), features_(disk), cells_(disk) {}

  absl::Status Load(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type);

  absl::Status Add(const v1::VertexChunk& chunk);
  // Gives missing values in every feature column to a new vertex that only an edge names.
  void AddUnlisted(int64_t place);

  // Whether the append overwrites a vertex that the dataset had.
  bool replaces() const { return replaces_; }
  ChangedIds& ids() { return ids_; }
  // Whether the type has neither features nor labels. An edge may then add a vertex just by naming
  // it.
  bool is_bare() const {
    return !has_features() && before_.classes().empty() && before_.value_names().empty();
  }

  // Call these once all rows have come. What Known returns must not outlive this.
  KnownVertices Known();
  // Whether the append changes the time of a stored vertex.
  bool HasNewTime(int64_t place) const {
    return place < std::ssize(stored_times_) && times_[place] != stored_times_[place];
  }
  // Whether any vertex has a label, or the append has given splits.
  bool has_labels() const { return splits_.given() || CountLabelled(labels_) > 0; }

  // Call it after ChangedIds::Number. Writes the type's arrays, except its edges and degrees, and
  // updates `description`.
  absl::Status Write(v1::VertexType& description, Draft& draft);

 private:
  bool has_features() const { return before_.feature_width() > 0 || !before_.columns().empty(); }
  // Add, for a chunk whose time is in the form that the dataset has it in.
  absl::Status AddRows(const v1::VertexChunk& chunk);
  void SetTime(int64_t place, std::string_view cells);
  void DrawSplit(v1::VertexType& description);
  absl::Status CheckColumns(const v1::VertexChunk& chunk) const;
  absl::Status Remove(const v1::VertexChunk& chunk, const ColumnView& ids);
  // Refuses a vertex that an earlier row has named.
  absl::Status Claim(const v1::RowOrigin& origin, const ColumnView& ids, int64_t row,
                     int64_t place);
  // The place of a row's vertex, which is new unless the chunk only has labels.
  absl::StatusOr<int64_t> PlaceOf(const v1::VertexChunk& chunk, const ColumnView& ids, int64_t row);
  absl::Status SetLabel(const v1::VertexChunk& chunk, const ColumnView& labels, int64_t row,
                        int64_t place);
  absl::Status SetValues(const v1::VertexChunk& chunk, const ColumnView& labels, int64_t row,
                         int64_t place);
  absl::Status WriteLabels(v1::VertexType& description, Draft& draft);
  void AddFeatures(int64_t place, std::string_view features, std::string_view cells);
  absl::Status WriteFeatures(Draft& draft);
  absl::Status WriteCells(std::span<const uint32_t> order, Draft& draft) const;
  absl::Status WriteValues(Draft& draft) const;

  const ScratchDisk disk_;
  int32_t type_ = 0;
  // The earlier description, updated only with what new rows have shown of the features. If the
  // type has targets, it lacks their labels.
  v1::VertexType before_;
  ChangedIds ids_;
  ValueDictionary classes_;
  // By place.
  std::vector<int32_t> labels_;
  SplitColumns splits_;
  std::vector<bool> claimed_;
  std::vector<int64_t> times_;  // Both are empty unless the type is timed.
  std::vector<int64_t> stored_times_;
  bool takes_times_ = false;  // Whether a foreign key gives them.
  std::optional<SplitByTime> by_time_;
  // The changed rows as they came, each with its vertex's place.
  std::vector<uint32_t> feature_places_;
  Spool features_;
  Spool cells_;
  std::vector<int64_t> cell_offsets_ = {0};  // If the type has cells, where each row's ends.
  std::vector<uint32_t> value_places_;
  std::string values_;
  // The place of each row that has come, and its SplitsForId, in case the dataset's split is
  // generated.
  std::vector<std::pair<uint32_t, SplitsOfId>> generated_splits_;
  bool binary_values_ = false;
  bool replaces_ = false;
  int64_t unlisted_ = 0;
};

}  // namespace cleave::store
