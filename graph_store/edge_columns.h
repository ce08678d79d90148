#pragma once

// An edge as the store holds it, and the one list of its optional columns: type, weight, time and
// split. Import, append, compaction and reads all loop over that list. Labels, ids and features
// are in edge_attributes.h.
//
// A column is stored as an array parallel to the CSC's sources. A graph that has no use for a
// column stores no array for it, and its edges then have the default that InEdge gives the field.
//
// To add a column, give it an entry in kValueColumns, a field in InEdge and its ColumnOrder, and
// one in EdgeChange and its two conversions, all in this file. The entry names its two arrays in
// schema.h and its fields in the protocol. A new column needs a new kFormatVersion.

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/graph_store.pb.h"
#include "graph_store/schema.h"

namespace cleave::store {

// v1::Split's numbers, as arrays of splits hold them.
inline constexpr uint8_t kNoSplit = v1::SPLIT_UNSPECIFIED;
inline constexpr uint8_t kTrain = v1::SPLIT_TRAIN;
inline constexpr uint8_t kVal = v1::SPLIT_VAL;
inline constexpr uint8_t kTest = v1::SPLIT_TEST;

// One directed edge. Its ends are stable ids, and `type` indexes the dataset's edge types. It is a
// SpoolSorter's record, and operator< is the order in which edges are stored.
struct InEdge {
  static constexpr bool kKeyIsWhole = false;
  uint64_t key() const { return destination; }
  auto ColumnOrder() const { return std::tuple(destination, type, time, source, weight, split); }
  auto Order() const { return std::tuple_cat(ColumnOrder(), std::tuple(reverse)); }
  bool operator<(const InEdge& other) const { return Order() < other.Order(); }

  // Parallel edges share their ends, type and time. They sort next to each other.
  bool Parallels(const InEdge& other) const {
    return source == other.source && destination == other.destination && type == other.type &&
           time == other.time;
  }
  // Validation and test edges are kept apart, and carry no messages.
  bool IsHeldOut() const { return split == kVal || split == kTest; }

  int64_t time = 0;
  uint32_t destination = 0;
  uint32_t source = 0;
  int32_t type = 0;
  float weight = 1;
  uint8_t split = kNoSplit;
  // Made up as the reverse of an undirected edge. It is stored only if the input lacks it.
  bool reverse = false;
};

// An edge that an append added or removed. These very bytes lie in Array::kEdgeChanges, so a change
// to the layout is a change of the stored format. The array is sorted by destination. Changes that
// agree in `removed` and in being held out are in InEdge's order.
struct EdgeChange {
  static EdgeChange Of(const InEdge& edge, bool removed) {
    return {edge.time, edge.destination, edge.source, edge.type, edge.weight, edge.split, removed};
  }
  InEdge edge() const { return {time, destination, source, type, weight, split}; }

  int64_t time;
  uint32_t destination;
  uint32_t source;
  int32_t type;
  float weight;
  uint8_t split;
  bool removed;
  std::array<uint8_t, 6> zeros = {};  // Explicit padding, so that stored bytes are reproducible.
};
static_assert(sizeof(EdgeChange) == 32);

// Where one column's values lie: in an InEdge, on disk, and in an answer to ReadTopology.
template <size_t kNumber, typename T>
struct StoredColumn {
  using Value = T;
  static constexpr size_t kIndex = kNumber;  // Its position in kStoredColumns.

  Array ArrayIn(bool held_out) const { return held_out ? held_out_array : array; }

  T InEdge::* field;
  Array array;
  Array held_out_array;
  std::string* (v1::ReadTopologyResponse::*response_bytes)();
};

// A column of plain values, which an import gives as a packed array and a reader may ask for.
template <size_t kNumber, typename T>
struct EdgeValueColumn : StoredColumn<kNumber, T> {
  std::string_view name;  // For error messages.
  const std::string& (v1::EdgeChunk::*chunk_bytes)() const;
  // The flag by which a dataset's description says that an edge type has the column.
  bool (v1::EdgeType::*is_declared)() const;
  void (v1::EdgeType::*declare)(bool);
  bool (v1::ReadTopologyRequest::*is_requested)() const;
  // Whether an append may bring the column to an edge type that was imported without it.
  bool append_may_add;
};

// The type and the split decide where an edge is stored, so they also have code of their own.
inline constexpr StoredColumn<0, int32_t> kTypeColumn = {
    &InEdge::type, Array::kEdgeTypes, Array::kHeldOutEdgeTypes,
    &v1::ReadTopologyResponse::mutable_edge_types};
inline constexpr StoredColumn<1, uint8_t> kSplitColumn = {
    &InEdge::split, Array::kEdgeSplits, Array::kHeldOutEdgeSplits,
    &v1::ReadTopologyResponse::mutable_splits};

inline constexpr EdgeValueColumn<2, float> kWeightColumn = {
    {&InEdge::weight, Array::kWeights, Array::kHeldOutWeights,
     &v1::ReadTopologyResponse::mutable_weights},
    "weight",
    &v1::EdgeChunk::weights,
    &v1::EdgeType::weighted,
    &v1::EdgeType::set_weighted,
    &v1::ReadTopologyRequest::with_weights,
    /*append_may_add=*/true};
inline constexpr EdgeValueColumn<3, int64_t> kTimeColumn = {
    {&InEdge::time, Array::kTimes, Array::kHeldOutTimes, &v1::ReadTopologyResponse::mutable_times},
    "time",
    &v1::EdgeChunk::times,
    &v1::EdgeType::timed,
    &v1::EdgeType::set_timed,
    &v1::ReadTopologyRequest::with_times,
    /*append_may_add=*/false};

inline constexpr auto kValueColumns = std::tuple(kWeightColumn, kTimeColumn);
inline constexpr auto kStoredColumns =
    std::tuple_cat(std::tuple(kTypeColumn, kSplitColumn), kValueColumns);
inline constexpr size_t kStoredColumnCount = std::tuple_size_v<decltype(kStoredColumns)>;

// A set of columns, with a bit for each one's kIndex.
using ColumnSet = std::bitset<kStoredColumnCount>;

// Calls `visit(column)` for each of kStoredColumns or kValueColumns. The loop is unrolled at
// compile time, so it may run for every edge.
template <typename Columns, typename Visit>
void ForEachColumn(const Columns& columns, const Visit& visit) {
  std::apply([&](const auto&... column) { (visit(column), ...); }, columns);
}

// Whether two edges agree in every column. Their ends are not compared.
inline bool HaveEqualColumns(const InEdge& one, const InEdge& other) {
  bool equal = true;
  ForEachColumn(kStoredColumns,
                [&](const auto& column) { equal &= one.*column.field == other.*column.field; });
  return equal;
}

// The columns that a chunk gives as packed arrays, which is never the type.
inline ColumnSet ColumnsGivenBy(const v1::EdgeChunk& chunk) {
  ColumnSet given;
  given[kSplitColumn.kIndex] = !chunk.splits().empty();
  ForEachColumn(kValueColumns, [&](const auto& column) {
    given[column.kIndex] = !(chunk.*column.chunk_bytes)().empty();
  });
  return given;
}

// Marks the value columns among `columns` as present in an edge type's description.
inline void DeclareColumns(ColumnSet columns, v1::EdgeType& type) {
  ForEachColumn(kValueColumns, [&](const auto& column) {
    if (columns[column.kIndex]) (type.*column.declare)(true);
  });
}

// The columns that any of a dataset's edges have a use for.
inline ColumnSet ColumnsUsedBy(const v1::Dataset& dataset) {
  const auto& types = dataset.edge_types();
  ColumnSet used;
  used[kTypeColumn.kIndex] = types.size() > 1;
  used[kSplitColumn.kIndex] = std::ranges::any_of(types, [](const v1::EdgeType& type) {
    return type.splits().train() + type.splits().val() + type.splits().test() > 0;
  });
  ForEachColumn(kValueColumns, [&](const auto& column) {
    used[column.kIndex] = std::ranges::any_of(types, column.is_declared);
  });
  return used;
}

}  // namespace cleave::store
