#pragma once

// The foreign keys of an import or an append. catalog.proto's Reference says what they become.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph_store/tables/chunk_spool.h"
#include "graph_store/tables/known_vertices.h"

namespace cleave::store {

// "TYPE.COLUMN", or in a graph without types just the column.
std::string KeyEdgeName(const std::string& type, const std::string& column);

// `givers` has, for each vertex type, the type that it takes its times from, or -1. Returns the
// types that take any, each after its giver. One whose givers lead round in a cycle is left out.
std::vector<int32_t> InOrderOfTimes(std::span<const int32_t> givers);

// One column of keys. For one thread at a time. Run it under CatchScratchErrors.
class ForeignKey {
 public:
  // The keys of one chunk, as provisional numbers of vertices.
  struct Rows {
    // These two are parallel: the rows whose key names a vertex, and those vertices.
    std::vector<uint32_t> sources;
    std::vector<uint32_t> destinations;
    std::vector<uint32_t> unlinked;  // The rows whose key is missing or dangling.
    int64_t dangling = 0;
  };

  ForeignKey(const v1::VertexChunk& chunk, const v1::Reference& reference, const ScratchDisk& disk);

  const std::string& file() const { return file_; }
  const std::string& column() const { return column_; }
  const std::string& referred_type() const { return referred_type_; }
  // INVALID_ARGUMENT as "FILE, column C: PROBLEM".
  absl::Status Refuse(std::string_view problem) const;

  // Checks and keeps the keys of a chunk whose ids have been checked.
  absl::Status Add(const v1::VertexChunk& chunk, const v1::Reference& reference);

  absl::Status ForEach(const KnownVertices& from, const KnownVertices& to, Sink<Rows> sink) const;
  // Gives each row the time of the vertex that it refers to. Refuses rows that refer to none.
  absl::Status GiveTimes(const KnownVertices& from, const KnownVertices& to) const;

 private:
  absl::Status LookUp(const v1::VertexChunk& chunk, const KnownVertices& from,
                      const KnownVertices& to, Rows& rows, BadRows& unlinked) const;

  std::string file_;  // The first.
  std::string column_;
  std::string referred_type_;
  ChunkSpool chunks_;
};

// By the name of the vertex type that has them, and their column.
using ForeignKeys = std::map<std::pair<std::string, std::string>, ForeignKey>;

// Keeps all the keys of a chunk of the vertex type named `type`.
absl::Status AddForeignKeys(const v1::VertexChunk& chunk, const std::string& type,
                            const ScratchDisk& disk, ForeignKeys& keys);

}  // namespace cleave::store
