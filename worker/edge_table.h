#pragma once

#include <cstdint>
#include <memory>

#include "common/device/array.h"
#include "worker/kernels/edges.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// The inputs of the edges into one part's vertices, on its device: PyG's `edge_attr`. A fragment's
// edges all end in its own part, so these never travel between workers. Immutable once loaded.
//
// Row 0 is zero, and stands for added self-loops. Then comes each vertex's in-edges, by their
// place. In a temporal job on links or edges, its stored held-out ones follow the others.
struct EdgeTable {
  explicit EdgeTable(const std::shared_ptr<Stream>& stream)
      : inputs(stream), types(stream), first_rows(stream) {}

  int64_t rows = 0;
  int64_t width = 0;
  Array<float> inputs;
  // Each edge's type, as a float so that it can be gathered as a row. Empty unless a module may
  // ask.
  Array<float> types;
  Array<int32_t> first_rows;  // By stable id. Only those of the part's vertices mean anything.
};

// Where one fragment's edges lie in that table.
struct EdgeInputs {
  SourceRows Inputs() const { return RowsOf(table->inputs, table->width); }
  SourceRows Types() const { return RowsOf(table->types, 1); }
  SourceRows RowsOf(const Array<float>& values, int64_t width) const {
    return {values.data(), nullptr, static_cast<int32_t>(table->rows), nullptr, width};
  }
  // The same lists with the edges' rows as their sources, so that aggregating reads Inputs().
  Edges AsSources(Edges edges) const {
    edges.sources = rows;
    return edges;
  }

  const EdgeTable* table = nullptr;  // Null if the model reads nothing of edges.
  const int32_t* rows = nullptr;     // By the fragment's edge.
};

}  // namespace cleave
