#pragma once

// The feature columns of an import's or an append's chunks.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "common/columns/columns.h"
#include "graph_store/import/chunk_columns.h"

namespace cleave::store {

// Where a vertex's row of cells lies in its object's Array::kCells.
struct CellsPlace {
  int64_t offset;
  int64_t size;
};

// A checked view of a vertex chunk's features, which lives as long as the chunk.
class ChunkFeatures {
 public:
  // Refuses columns, features and cells that disagree with each other or with the chunk's rows.
  static absl::StatusOr<ChunkFeatures> Check(const v1::VertexChunk& chunk);

  const Columns& columns() const { return columns_; }
  int64_t cell_count() const { return std::ssize(cells_); }
  // As it is stored: empty for a gap.
  std::string Cell(int64_t row, int64_t cell) const {
    return cells_[cell].Has(row) ? cells_[cell].At(row).ToString() : "";
  }

 private:
  Columns columns_;
  std::vector<ColumnView> cells_;
};

// Adds what the chunk's features hold to the type's `has_gaps` and `largest_feature`.
void NoteRange(const v1::VertexChunk& chunk, v1::VertexType& type);

}  // namespace cleave::store
