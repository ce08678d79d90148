#pragma once

// How sampling code reads one vertex's in-edges and their columns from a GraphPart. The readers are
// plain values that can be a kernel's arguments, and are valid for as long as the part is.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/device/host_device.h"
#include "common/graph/edge_columns.h"
#include "sampler_service/graph_part.h"

namespace cleave {

// Reads one array that has a value for each edge. It gives null if the part does not hold it.
class EdgeArrayReader {
 public:
  using Page = std::vector<std::byte>;

  EdgeArrayReader() = default;
  EdgeArrayReader(const TieredBytes& array, int64_t value_bytes)
      : view_(array.view()), value_bytes_(array.size() > 0 ? value_bytes : 0) {}

  template <typename Column>
  static EdgeArrayReader Of(const GraphPart& graph) {
    return {graph.columns[kEdgeColumnIndex<Column>], sizeof(typename Column::Value)};
  }

  // A row's values. Only where nothing overflows to a file.
  CLEAVE_HOST_DEVICE const void* At(const GraphPart::Row& row) const {
    if (value_bytes_ == 0) return nullptr;
    return view_.At(row.first_edge * value_bytes_, row.degree * value_bytes_);
  }

  // The same on the host. Values that lie in a file are read into `page`.
  const void* Read(const GraphPart::Row& row, Page& page) const {
    if (value_bytes_ == 0) return nullptr;
    const int64_t bytes = row.degree * value_bytes_;
    if (view_.file != nullptr && std::ssize(page) < bytes) page.resize(bytes);
    return view_.Read(row.first_edge * value_bytes_, bytes, page.data());
  }

 private:
  TieredView view_ = {};
  int64_t value_bytes_ = 0;
};

// One vertex's in-edges, sorted by type and then by time.
struct InEdges {
  // A value for each edge, or null if the part does not hold the column.
  template <typename Column>
  CLEAVE_HOST_DEVICE const typename Column::Value* Get() const {
    return static_cast<const typename Column::Value*>(columns[kEdgeColumnIndex<Column>]);
  }

  int32_t vertex;  // A stable id, like the sources.
  int32_t degree;
  const int32_t* sources;
  const void* columns[kEdgeColumnCount] = {};
};

// Reads the sources and every column that the part holds.
class InEdgeReader {
 public:
  // One thread's buffers for the edges that lie in a file.
  struct Pages {
    EdgeArrayReader::Page sources;
    std::array<EdgeArrayReader::Page, kEdgeColumnCount> columns;
  };

  explicit InEdgeReader(const GraphPart& graph)
      : rows_(graph.rows.data()), sources_(graph.sources, sizeof(int32_t)) {
    ForEachEdgeColumn([&]<typename Column>(Column) {
      columns_[kEdgeColumnIndex<Column>] = EdgeArrayReader::Of<Column>(graph);
    });
  }

  // Only where nothing overflows to a file.
  CLEAVE_HOST_DEVICE InEdges At(int32_t row) const {
    const GraphPart::Row& own = rows_[row];
    InEdges edges{own.vertex, own.degree, static_cast<const int32_t*>(sources_.At(own))};
    for (size_t i = 0; i < kEdgeColumnCount; ++i) edges.columns[i] = columns_[i].At(own);
    return edges;
  }

  // On the host. The result is valid until `pages` is used again.
  InEdges Read(int32_t row, Pages& pages) const {
    const GraphPart::Row& own = rows_[row];
    InEdges edges{own.vertex, own.degree,
                  static_cast<const int32_t*>(sources_.Read(own, pages.sources))};
    for (size_t i = 0; i < kEdgeColumnCount; ++i) {
      edges.columns[i] = columns_[i].Read(own, pages.columns[i]);
    }
    return edges;
  }

 private:
  const GraphPart::Row* rows_;
  EdgeArrayReader sources_;
  EdgeArrayReader columns_[kEdgeColumnCount];
};

}  // namespace cleave
