#pragma once

// The form in which an import's edges wait on disk until all have come and can be sorted.

#include <cstdint>
#include <tuple>
#include <vector>

#include "common/rpc/bytes.h"
#include "graph_store/edge_columns.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// A vector of values for each column. Only its return type is used.
template <typename... Columns>
std::tuple<std::vector<typename Columns::Value>...> VectorsFor(const std::tuple<Columns...>&);

// The edges of one chunk, as parallel arrays. Vertices and types are still codes, in the order of
// first appearance (see ValueDictionary), since stable ids are known only at the end.
struct EdgeBatch {
  struct Header {
    int32_t type = 0;  // The type of every edge, if the batch has no column of types.
    int32_t undirected = 0;
  };

  void AppendTo(Spool& spool) {
    spool.Add(header);
    ForEachArray([&](const auto& column) {
      spool.Add(column.size());
      spool.Append(AsBytes(column));
    });
  }

  // Replaces this batch with the one that AppendTo wrote at `offset`. Returns where the next
  // starts.
  int64_t ReadFrom(const Spool& spool, int64_t offset) {
    const auto read = [&](void* to, int64_t bytes) {
      spool.Read(offset, to, bytes);
      offset += bytes;
    };
    read(&header, sizeof(header));
    ForEachArray([&](auto& column) {
      size_t size = 0;
      read(&size, sizeof(size));
      column.resize(size);
      read(column.data(), size * sizeof(column[0]));
    });
    return offset;
  }

  template <typename Visit>
  void ForEachArray(const Visit& visit) {
    visit(sources);
    visit(destinations);
    visit(rows);
    std::apply([&](auto&... values) { (visit(values), ...); }, columns);
  }

  // The values of one of kStoredColumns, or none if the chunk lacks the column.
  template <typename Column>
  auto& operator[](const Column& /*column*/) {
    return std::get<Column::kIndex>(columns);
  }
  template <typename Column>
  const auto& operator[](const Column& /*column*/) const {
    return std::get<Column::kIndex>(columns);
  }
  int32_t TypeAt(size_t row) const {
    const std::vector<int32_t>& types = (*this)[kTypeColumn];
    return types.empty() ? header.type : types[row];
  }

  Header header;
  std::vector<uint32_t> sources;
  std::vector<uint32_t> destinations;
  std::vector<uint32_t> rows;  // If the chunk has attributes: each edge's row in it.
  decltype(VectorsFor(kStoredColumns)) columns;
};

}  // namespace cleave::store
