#pragma once

// The edges' half of an append. changes.h puts the halves together.

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "graph_store/append/changed_vertices.h"
#include "graph_store/import/edge_packer.h"
#include "graph_store/in_edge_reader.h"

namespace cleave::store {

// Collects the edges that an append adds and removes, and writes them as sorted EdgeChanges. Until
// the new vertices have stable ids, an edge's ends are "places" (see ChangedIds). The constructor's
// references must outlive it. For one thread at a time.
class ChangedEdges {
 public:
  ChangedEdges(const Snapshot& snapshot, const StoredDataset& dataset,
               std::deque<ChangedVertices>& vertices, const ScratchDisk& disk);

  // Checks a chunk and keeps its rows, with a reverse for each edge of an undirected type.
  absl::Status Add(const v1::EdgeChunk& chunk);

  // These are for the edges of a foreign key, which each have a reverse. Removal ignores the time.
  absl::Status AddKeyEdge(const InEdge& edge);
  void RemoveKeyEdge(const InEdge& edge);
  void CountDropped(int32_t type, int64_t rows) { dropped_[type] += rows; }
  int32_t ReverseOf(int32_t type) const { return reverses_[type]; }

  // Call it once, after ChangedIds::Number. Writes the changes and every vertex's new degree, and
  // updates the counts in `description`. INVALID_ARGUMENT if an edge to be removed does not exist.
  absl::Status Write(v1::Dataset& description, Draft& draft);

 private:
  // One row that asks for edges to be removed.
  struct Removal {
    std::tuple<uint32_t, int32_t, uint32_t> Ends() const {
      return {edge.destination, edge.type, edge.source};
    }

    InEdge edge;
    // Whether only the edges of `edge.time` go.
    bool timed;
    // Whether a stored edge has matched. A made-up reverse need not match, so it starts as true.
    bool found;
    size_t origin;
    int64_t row;
    // If not empty, only the edges with this id go.
    std::string id;
  };

  absl::StatusOr<int32_t> TypeOf(const v1::EdgeChunk& chunk, const std::string& name,
                                 int64_t row) const;
  // The place of one end of a row's edge, or ChangedIds::kAbsent if the edge is to be dropped.
  absl::StatusOr<int64_t> EndOf(const v1::EdgeChunk& chunk, std::string_view column,
                                const ColumnView& ids, int64_t row, int32_t type);
  // Gives `edge` the row's type and ends. False if it is to be dropped.
  absl::StatusOr<bool> Locate(const v1::EdgeChunk& chunk, const EdgeChunkView& columns, int64_t row,
                              InEdge& edge);
  void Keep(const v1::EdgeChunk& chunk, ColumnSet given, int64_t row, const AttributedEdge& edge,
            const std::string& id);
  void KeepAdded(const AttributedEdge& edge);
  AttributedEdge Reversed(AttributedEdge edge) const;
  // Marks those of `removals`, which are sorted, that name a stored edge. False if none does.
  static absl::StatusOr<bool> MatchRemovals(std::vector<Removal>& removals,
                                            const AttributedEdge& edge, InEdgeReader& reader);
  void RenumberClass(AttributedEdge& edge) const;
  // These four are for the edges into one vertex type. Edge is what `added_` holds.
  absl::Status FindRemoved(int32_t type, std::vector<AttributedEdge>& removed);
  template <typename Edge>
  Spool WithStableIds(int32_t type);
  template <typename Edge>
  void ForEachAdded(int32_t type, absl::FunctionRef<void(const AttributedEdge&)> take);
  absl::Status WriteInto(int32_t type, v1::Dataset& description, Draft& draft);

  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  std::deque<ChangedVertices>& vertices_;
  const ScratchDisk disk_;
  std::multimap<std::string, int32_t> types_by_name_;
  std::vector<int32_t> reverses_;         // By edge type; -1 unless its reverses are stored.
  std::vector<ColumnSet> given_columns_;  // By edge type: those that added edges came with.
  std::vector<int64_t> dropped_;
  std::vector<v1::RowOrigin> origins_;
  const bool has_attributes_;
  v1::Dataset described_;  // The edge types and features, with what the packer has seen.
  Spool rows_;
  EdgePacker packer_;
  bool packs_keys_ = false;  // Whether the packer is on a chunk of one row without attributes.
  ClassRenumbering classes_;
  // By the destination's type. `added_` has AttributedEdges if the dataset does, or else InEdges.
  std::vector<Spool> added_;
  std::vector<bool> all_plain_;
  std::vector<std::vector<Removal>> removals_;
};

}  // namespace cleave::store
