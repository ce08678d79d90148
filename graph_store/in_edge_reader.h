#pragma once

// Reads a dataset version's edges. An import stores them in CSC form, sorted by destination. An
// append leaves that alone, and stores a sorted list of the edges that it added and removed. This
// file has the forms of that list, and the reader that merges the lists with the CSC.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph_store/array_writer.h"
#include "graph_store/datasets.h"
#include "graph_store/edge_attributes.h"

namespace cleave::store {

// An EdgeChange in a quarter of the space, for an append whose edges all have the default in every
// column. These very bytes lie in Array::kPlainEdgeChanges.
struct PlainEdgeChange {
  // Set in `source` if the edge was removed.
  static constexpr uint32_t kRemoved = uint32_t{1} << 31;

  // Whether this form can stand for the edge.
  static bool Holds(const InEdge& edge) { return HaveEqualColumns(edge, InEdge()); }
  static PlainEdgeChange Of(const EdgeChange& change) {
    return {change.destination, change.source | (change.removed ? kRemoved : 0)};
  }
  EdgeChange Whole() const {
    return EdgeChange::Of({.destination = destination, .source = source & ~kRemoved},
                          (source & kRemoved) != 0);
  }

  uint32_t destination;
  uint32_t source;
};

// Writes an append's changes to the edges into one vertex type. They must come in the order that
// EdgeChange describes. With `plain`, PlainEdgeChange must hold every one.
class EdgeChangeWriter {
 public:
  EdgeChangeWriter(Draft& draft, int32_t type, bool plain, bool has_attributes)
      : plain_(plain),
        array_(draft, {plain ? Array::kPlainEdgeChanges : Array::kEdgeChanges, type},
               ArrayWriter::kLayerBlockBytes) {
    if (!has_attributes) return;
    attributes_.emplace(draft, type, /*held_out=*/false, ArrayWriter::kLayerBlockBytes);
  }

  void Remove(const AttributedEdge& edge) { Write(edge, /*removed=*/true, ""); }
  void Add(const AttributedEdge& edge, std::string_view row) {
    Write(edge, /*removed=*/false, row);
  }
  absl::Status Finish() {
    if (attributes_) CLEAVE_RETURN_IF_ERROR(attributes_->Finish());
    return array_.Finish();
  }

 private:
  void Write(const AttributedEdge& edge, bool removed, std::string_view row) {
    const EdgeChange change = EdgeChange::Of(edge, removed);
    plain_ ? array_.Add(PlainEdgeChange::Of(change)) : array_.Add(change);
    if (attributes_) attributes_->Add(edge, row);
  }

  bool plain_;
  ArrayWriter array_;
  std::optional<EdgeAttributeWriter> attributes_;
};

// The open arrays of an import's CSC. A column is absent if the import had no use for it, and any
// array may be absent if there are no edges.
struct Csc {
  int64_t vertices = 0;
  std::optional<ArrayReader> offsets, sources;
  std::array<std::optional<ArrayReader>, kStoredColumnCount> columns;  // By each one's kIndex.
};

// The edges into one vertex type in one version: those of its import, with each append's changes
// applied. Vertices must be asked for in ascending order of stable id. It must not outlive its
// snapshot or its dataset, and is for one thread at a time.
class InEdgeReader {
 public:
  // With `held_out` it reads the validation and test edges, and otherwise those that carry
  // messages.
  static absl::StatusOr<InEdgeReader> Open(const Snapshot& snapshot, const StoredDataset& dataset,
                                           int32_t type, bool held_out);

  // Whether csc() has the vertex's in-edges, and no append has changed them. If so, they can be
  // copied straight from csc(), which is faster than Read.
  absl::StatusOr<bool> IsAsImported(int64_t vertex);
  Csc& csc() { return csc_; }

  // Replaces `edges` with the vertex's in-edges, in their order. Edge is InEdge, which is faster,
  // or AttributedEdge. Only the latter has `reverse` set, and only if the dataset has attributes.
  template <typename Edge>
  absl::Status Read(int64_t vertex, std::vector<Edge>& edges);

  // These are for an edge that Read gave. Rows are fastest to read in the edges' order.
  absl::Status ReadRow(const AttributedEdge& edge, EdgeRow& row);
  // Its label, or NaN if it is in no split while others of its type are marked for training.
  float LabelForJobs(const AttributedEdge& edge) const;

 private:
  // One append's changes.
  struct Cursor {
    absl::Status Advance();

    ArrayReader array;
    bool plain = false;
    int64_t read = 0;
    std::optional<EdgeChange> next = {};
  };

  // One layer's arrays of attributes.
  struct AttributeArrays {
    ArrayReader records;
    ArrayReader rows;
  };
  template <typename Edge>
  struct Buffers {
    std::vector<Edge> added, removed, kept;
  };

  InEdgeReader(const StoredDataset& dataset, bool held_out)
      : dataset_(&dataset), held_out_(held_out) {}
  void OpenAttributes(const Snapshot& snapshot, int32_t type);
  absl::Status SkipTo(int64_t vertex);
  template <typename Edge>
  absl::Status ReadImported(int64_t vertex, std::vector<Edge>& edges);
  // Gives `edges` a layer's records from number `first` on.
  absl::Status ReadAttributes(size_t layer, int64_t first, std::span<AttributedEdge> edges);
  // The type whose classes and splits its label goes by, which for a reverse is its original's.
  int32_t LabelledType(const AttributedEdge& edge) const {
    return edge.reverse && reverses_[edge.type] >= 0 ? reverses_[edge.type] : edge.type;
  }

  const StoredDataset* dataset_;
  bool held_out_;
  Csc csc_;
  std::vector<Cursor> cursors_;
  int64_t next_changed_ = -1;  // No change that is still to come is to an earlier vertex.
  std::string bytes_;
  std::tuple<Buffers<InEdge>, Buffers<AttributedEdge>> buffers_;
  // These are empty or 0 unless the dataset has attributes.
  std::vector<AttributeArrays> attributes_;  // By layer.
  std::vector<int> reverses_;                // By edge type.
  size_t cell_count_ = 0;
  bool has_ids_ = false;
};

// Hands over the edges into the `wanted` vertices of a type, held out or not, each with the reader
// that has its row.
absl::Status ForEachInEdge(
    const Snapshot& snapshot, const StoredDataset& dataset, int32_t type,
    absl::FunctionRef<bool(int64_t)> wanted,
    absl::FunctionRef<absl::Status(const AttributedEdge&, InEdgeReader&)> visit);

}  // namespace cleave::store
