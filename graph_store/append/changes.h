#pragma once

// An append: changes to a dataset's latest version, which are stored as a new layer on top of it
// (see datasets.h) without rewriting the graph. InputGraph is its counterpart for an import.

#include <deque>
#include <map>
#include <ranges>

#include "common/job/dataset_view.h"
#include "graph_store/append/changed_edges.h"
#include "graph_store/append/changed_keys.h"
#include "graph_store/import/graph_writer.h"
#include "graph_store/names.h"
#include "graph_store/tables/target_table.h"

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
        edges_(snapshot, dataset, vertices_, disk),
        keys_(snapshot, dataset, vertices_, edges_, disk),
        target_chunks_(disk) {}

  absl::Status Load() {
    for (int32_t type = 0; type < dataset_.description.vertex_types_size(); ++type) {
      CLEAVE_RETURN_IF_ERROR(vertices_.emplace_back(disk_).Load(snapshot_, dataset_, type));
      if (dataset_.description.vertex_types(type).targets() == 0) continue;
      CLEAVE_RETURN_IF_ERROR(targets_[type].Load(snapshot_, dataset_, type));
    }
    return absl::OkStatus();
  }

  absl::Status AddVertices(const v1::VertexChunk& chunk) {
    const std::string& file = chunk.origin().file();
    if (chunk.targets()) {
      CLEAVE_RETURN_IF_ERROR(CheckRows(chunk.origin(), chunk.rows()));
      target_chunks_.Add(chunk);
      return absl::OkStatus();
    }
    if (edges_began_) return BadInput(file, ": vertex chunks must come before edge chunks");
    const auto& types = dataset_.description.vertex_types();
    const auto type = chunk.type().empty() && types.size() == 1
                          ? types.begin()
                          : std::ranges::find(types, chunk.type(), &v1::VertexType::name);
    if (type != types.end()) return AddRows(chunk, static_cast<int32_t>(type - types.begin()));
    if (chunk.type().empty()) {
      return BadInput(file, ": give its 'type' in dataset.yaml, one of ",
                      ListVertexTypes(dataset_.description));
    }
    return BadInput(file, ": the dataset has no vertex type ", Quoted(chunk.type()),
                    ", and an append adds none; it has ", ListVertexTypes(dataset_.description));
  }

  absl::Status AddEdges(const v1::EdgeChunk& chunk) {
    edges_began_ = true;
    adds_edges_ = adds_edges_ || chunk.rows() > 0;
    return edges_.Add(chunk);
  }

  absl::Status Finish() {
    std::vector<KnownVertices> known;
    std::ranges::transform(vertices_, std::back_inserter(known), &ChangedVertices::Known);
    CLEAVE_RETURN_IF_ERROR(keys_.Finish(known));
    CLEAVE_RETURN_IF_ERROR(AddTargets(known));
    for (ChangedVertices& vertices : vertices_) vertices.ids().Number();
    return absl::OkStatus();
  }

  // Whether it changes a vertex or a target that the dataset had.
  bool replaces() const {
    return std::ranges::any_of(vertices_, &ChangedVertices::replaces) ||
           std::ranges::any_of(targets_ | std::views::values, &TargetTable::replaces);
  }

  // After Finish: whether these rows are worth storing a second time, since a dangling key of
  // theirs now names a vertex. Never with rows of edges, which would be doubled.
  bool mends_keys() const { return keys_.links_stored_rows() && !adds_edges_; }

  // Writes the new layer's arrays. Returns the earlier version's description with the new counts.
  absl::StatusOr<v1::Dataset> Write(Draft& draft) {
    v1::Dataset description = dataset_.description;
    for (int32_t type = 0; ChangedVertices& vertices : vertices_) {
      const std::vector<std::string> digests = IdDigests(description, type);
      v1::VertexType& own = *description.mutable_vertex_types(type++);
      own.mutable_id_digests()->Assign(digests.begin(), digests.end());
      CLEAVE_RETURN_IF_ERROR(vertices.Write(own, draft));
    }
    for (auto& [type, table] : targets_) {
      const ChangedIds& ids = vertices_[type].ids();
      CLEAVE_RETURN_IF_ERROR(table.Write([&](int64_t place) { return ids.StableId(place); }, type,
                                         *description.mutable_vertex_types(type), draft));
    }
    // Last, so that the vertices' blocks are flushed while these are sorted.
    CLEAVE_RETURN_IF_ERROR(edges_.Write(description, draft));
    CLEAVE_RETURN_IF_ERROR(CheckDescriptionSize(description));
    return description;
  }

 private:
  absl::Status AddRows(const v1::VertexChunk& chunk, int32_t type) {
    ChangedVertices& vertices = vertices_[type];
    const int64_t count = vertices.ids().count();
    CLEAVE_RETURN_IF_ERROR(vertices.Add(chunk));
    return keys_.Add(chunk, type, /*adds_vertices=*/vertices.ids().count() > count);
  }

  absl::Status AddTargets(std::span<const KnownVertices> known) {
    CLEAVE_ASSIGN_OR_RETURN(const auto types, TypesOfTargets(target_chunks_, known));
    for (const int32_t type : types) targets_.try_emplace(type);
    for (auto& [type, table] : targets_) {
      ChangedVertices& vertices = vertices_[type];
      table.RemoveVertices([&](int64_t vertex) { return vertices.ids().IsRemoved(vertex); });
      CLEAVE_RETURN_IF_ERROR(table.Add(target_chunks_, known, type, vertices.has_labels()));
    }
    return absl::OkStatus();
  }

  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  const ScratchDisk disk_;
  std::deque<ChangedVertices> vertices_;
  ChangedEdges edges_;
  ChangedKeys keys_;
  ChunkSpool target_chunks_;
  std::map<int32_t, TargetTable> targets_;  // By vertex type.
  bool edges_began_ = false;
  bool adds_edges_ = false;
};

}  // namespace cleave::store
