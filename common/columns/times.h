#pragma once

// Finds the column that is a vertex type's time.

#include <algorithm>
#include <cstdint>

#include "common/columns/columns.h"

namespace cleave {

// What LocateColumns gives for a number of the model's that the dataset has as its time. Before
// vertices had times, a column `time` of integers was such a feature.
inline constexpr int64_t kTimeAsNumber = -2;

// Null if there is none.
inline const v1::Column* TimeColumn(const Columns& columns) {
  const auto found = std::ranges::find_if(columns, &v1::Column::is_time);
  return found == columns.end() ? nullptr : &*found;
}

// Its number among a row's cells, or -1.
inline int64_t TimeCell(const Columns& columns) {
  for (int64_t cell = 0; const v1::Column& column : columns) {
    if (column.is_time()) return cell;
    cell += IsNumeric(column) ? 0 : 1;
  }
  return -1;
}

// Whether these are a foreign key's edges from the rows that have it, and not their reverses.
inline bool IsForeignKey(const v1::EdgeType& edges) {
  return !edges.key_column().empty() && edges.undirected();
}

// The edge type of the foreign key that gives a vertex type its times, or -1. The column of such
// times is named after that edge type.
inline int TimeGiver(const v1::Dataset& dataset, int type) {
  const v1::Column* time = TimeColumn(dataset.vertex_types(type).columns());
  for (int index = 0; time != nullptr && index < dataset.edge_types_size(); ++index) {
    const v1::EdgeType& edges = dataset.edge_types(index);
    if (IsForeignKey(edges) && edges.from() == type && edges.name() == time->name()) return index;
  }
  return -1;
}

}  // namespace cleave
