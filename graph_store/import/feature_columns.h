#pragma once

// Reads the features of a vertex chunk or of edges' attributes. Numbers lie in a dense matrix,
// and each category, text or timestamp is a "cell" (see common/columns/columns.h).

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "common/columns/columns.h"
#include "graph_store/import/chunk_columns.h"

namespace cleave::store {

// The byte range of a vertex's cells in Array::kCells. Array::kCellPlaces has one for each row.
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
  // The text that is stored for one cell of a row. Empty if the value is missing.
  std::string Cell(int64_t row, int64_t cell) const {
    return cells_[cell].Has(row) ? cells_[cell].At(row).ToString() : "";
  }

 private:
  Columns columns_;
  std::vector<ColumnView> cells_;
};

// Updates the type's `has_gaps` and `largest_feature` with an array of float32.
void NoteRange(const std::string& numbers, v1::VertexType& type);

}  // namespace cleave::store
