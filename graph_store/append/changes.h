#pragma once

// An append: changes to a dataset's latest version, which are stored as a new layer on top of it
// (see datasets.h) without rewriting the graph. InputGraph is its counterpart for an import.

#include <deque>

#include "common/job/dataset_view.h"
#include "graph_store/append/changed_edges.h"
#include "graph_store/import/graph_writer.h"
#include "graph_store/names.h"

namespace cleave::store {

// Checks an append's chunks, and holds them until they are written. Call Load, AddVertices for each
// vertex chunk, AddEdges for each edge chunk, Finish and Write, in that order and from one thread.
// After an error, discard it.
//
// Edges and features wait in scratch files, so run it under CatchScratchErrors.
class Changes {
 public:
  // The references must outlive it.
  Changes(const Snapshot& snapshot, const StoredDataset& dataset, const ScratchDisk& disk)
      : snapshot_(snapshot),
        dataset_(dataset),
        disk_(disk),
        edges_(snapshot, dataset, vertices_, disk) {}

  absl::Status Load() {
    for (int32_t type = 0; type < dataset_.description.vertex_types_size(); ++type) {
      CLEAVE_RETURN_IF_ERROR(vertices_.emplace_back(disk_).Load(snapshot_, dataset_, type));
    }
    return absl::OkStatus();
  }

  absl::Status AddVertices(const v1::VertexChunk& chunk) {
    const std::string& file = chunk.origin().file();
    if (edges_began_) return BadInput(file, ": vertex chunks must come before edge chunks");
    const auto& types = dataset_.description.vertex_types();
    const auto type = chunk.type().empty() && types.size() == 1
                          ? types.begin()
                          : std::ranges::find(types, chunk.type(), &v1::VertexType::name);
    if (type != types.end()) return vertices_[type - types.begin()].Add(chunk);
    if (chunk.type().empty()) {
      return BadInput(file, ": give its 'type' in dataset.yaml, one of ",
                      ListVertexTypes(dataset_.description));
    }
    return BadInput(file, ": the dataset has no vertex type ", Quoted(chunk.type()),
                    ", and an append adds none; it has ", ListVertexTypes(dataset_.description));
  }

  absl::Status AddEdges(const v1::EdgeChunk& chunk) {
    edges_began_ = true;
    return edges_.Add(chunk);
  }

  absl::Status Finish() {
    for (ChangedVertices& vertices : vertices_) vertices.ids().Number();
    return absl::OkStatus();
  }

  // Whether it changes a vertex that the dataset had.
  bool replaces() const { return std::ranges::any_of(vertices_, &ChangedVertices::replaces); }

  // Writes the new layer's arrays. Returns the earlier version's description with the new counts.
  absl::StatusOr<v1::Dataset> Write(Draft& draft) {
    v1::Dataset description = dataset_.description;
    for (int32_t type = 0; ChangedVertices& vertices : vertices_) {
      const std::vector<std::string> digests = IdDigests(description, type);
      v1::VertexType& own = *description.mutable_vertex_types(type++);
      own.mutable_id_digests()->Assign(digests.begin(), digests.end());
      CLEAVE_RETURN_IF_ERROR(vertices.Write(own, draft));
    }
    // Last, so that the vertices' blocks are flushed while these are sorted.
    CLEAVE_RETURN_IF_ERROR(edges_.Write(description, draft));
    CLEAVE_RETURN_IF_ERROR(CheckDescriptionSize(description));
    return description;
  }

 private:
  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  const ScratchDisk disk_;
  std::deque<ChangedVertices> vertices_;
  ChangedEdges edges_;
  bool edges_began_ = false;
};

}  // namespace cleave::store
