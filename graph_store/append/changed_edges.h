#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "graph_store/append/changed_vertices.h"
#include "graph_store/in_edge_reader.h"

namespace cleave::store {

// The edges that an append adds and removes, by their ends' places. The references must outlive it.
class ChangedEdges {
 public:
  ChangedEdges(const Snapshot& snapshot, const StoredDataset& dataset,
               std::deque<ChangedVertices>& vertices);

  absl::Status Add(const v1::EdgeChunk& chunk);

  // After the ids have been numbered. Writes the changes and the degrees, and corrects the counts.
  absl::Status Write(v1::Dataset& description, Draft& draft);

 private:
  struct Removal {
    std::tuple<uint32_t, int32_t, uint32_t> Ends() const {
      return {edge.destination, edge.type, edge.source};
    }

    InEdge edge;
    bool timed;
    bool found;  // A reverse counts as found.
    size_t origin;
    int64_t row;
  };

  absl::StatusOr<int32_t> TypeOf(const v1::EdgeChunk& chunk, const std::string& name,
                                 int64_t row) const;
  absl::StatusOr<uint32_t> EndOf(const v1::EdgeChunk& chunk, std::string_view column,
                                 const ColumnView& ids, int64_t row, int32_t type);
  void Keep(const v1::EdgeChunk& chunk, int64_t row, InEdge edge);
  // These three are for the edges into one vertex type.
  absl::Status FindRemoved(int32_t type, std::vector<InEdge>& removed);
  void ForEachAdded(int32_t type, const v1::Dataset& description,
                    absl::FunctionRef<void(const InEdge&)> take);
  absl::Status WriteInto(int32_t type, v1::Dataset& description, Draft& draft);

  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  std::deque<ChangedVertices>& vertices_;
  std::multimap<std::string, int32_t> types_by_name_;
  std::vector<int32_t> reverses_;  // By edge type; -1 unless its reverses are stored.
  std::vector<bool> weighted_;
  std::vector<v1::RowOrigin> origins_;
  // By the destination's type.
  std::vector<std::deque<InEdge>> added_;
  std::vector<std::vector<Removal>> removals_;
};

}  // namespace cleave::store
