#pragma once

// The part of an import that must wait for all its vertices: foreign keys and targets.

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "graph_store/import/input_vertices.h"
#include "graph_store/tables/foreign_keys.h"
#include "graph_store/tables/target_table.h"

namespace cleave::store {

// Vertex types and vertices are known by their codes. For one thread at a time. Run it under
// CatchScratchErrors.
class InputTables {
 public:
  // Takes the edges of one chunk of a key from the vertex type `from` to `to`.
  using TakeKeyEdges = absl::FunctionRef<absl::Status(const ForeignKey& key, int32_t from,
                                                      int32_t to, const ForeignKey::Rows& rows)>;

  explicit InputTables(const ScratchDisk& disk) : disk_(disk), target_chunks_(disk) {}

  // Gives a chunk that is not of targets to its type's `vertices`, and keeps its keys.
  absl::Status AddVertices(const v1::VertexChunk& chunk, InputVertices& vertices,
                           std::string& buffer);
  absl::Status AddTargets(const v1::VertexChunk& chunk);
  // The memory that the targets will take.
  int64_t target_bytes() const { return target_bytes_; }

  // Call it after InputVertices::Finish. Passes times along the keys that give them, hands over the
  // keys' edges, and checks the targets.
  absl::Status Finish(std::deque<InputVertices>& types, TakeKeyEdges take);

  // Writes and frees any targets of the type with this `code`, which is now type number `type`.
  absl::Status WriteTargets(int32_t code, const std::vector<uint32_t>& stable_ids, int32_t type,
                            v1::VertexType& description, Draft& draft);

 private:
  absl::Status GiveTimes(std::deque<InputVertices>& types,
                         const std::vector<KnownVertices>& known) const;

  ScratchDisk disk_;
  ForeignKeys keys_;
  ChunkSpool target_chunks_;
  int64_t target_bytes_ = 0;
  std::map<int32_t, TargetTable> targets_;
};

}  // namespace cleave::store
