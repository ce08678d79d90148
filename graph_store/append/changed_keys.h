#pragma once

// An append's foreign keys. It keeps the keys' edges and the times that keys give as a new import
// of the changed tables would have them, except that a key which was dangling stays so
// until its row is sent again.

#include <deque>
#include <map>
#include <vector>

#include "graph_store/append/changed_edges.h"
#include "graph_store/tables/foreign_keys.h"

namespace cleave::store {

// The constructor's references must outlive it. For one thread at a time.
class ChangedKeys {
 public:
  ChangedKeys(const Snapshot& snapshot, const StoredDataset& dataset,
              std::deque<ChangedVertices>& vertices, ChangedEdges& edges, const ScratchDisk& disk);

  // Refuses keys that the dataset does not have, and keeps the others. Call it once the chunk's
  // vertices have been added. `adds_vertices` says whether any of those was new.
  absl::Status Add(const v1::VertexChunk& chunk, int32_t type, bool adds_vertices);

  // Call it once all vertices have come, before ChangedIds::Number.
  absl::Status Finish(std::span<const KnownVertices> known);

  // After Finish: whether a stored row that had no edge for one of its keys has got one.
  bool links_stored_rows() const { return links_stored_rows_; }

 private:
  // The append's rows for the key that made an edge type, or null.
  const ForeignKey* KeyOf(const v1::EdgeType& edges) const;
  absl::Status CheckReference(const v1::VertexChunk& chunk, int32_t type,
                              const v1::Reference& reference) const;
  absl::Status GiveTimes(int32_t edge_type, std::span<const KnownVertices> known) const;
  absl::Status ReplaceEdges(int32_t edge_type, std::span<const KnownVertices> known);

  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  std::deque<ChangedVertices>& vertices_;
  ChangedEdges& edges_;
  const ScratchDisk disk_;
  // By vertex type: the edge type of each of its key columns.
  std::vector<std::map<std::string, int32_t>> key_types_;
  ForeignKeys keys_;
  bool links_stored_rows_ = false;
};

}  // namespace cleave::store
