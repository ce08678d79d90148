#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/catalog.pb.h"
#include "common/graph/precision.h"
#include "graph_store/import/column_tally.h"
#include "graph_store/import/value_dictionary.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// The vertices of one type as they came. A vertex's code in `ids` indexes its label, split and
// features, of which there are none if only edges named the vertices.
struct InputVertices {
  // The vertices from `first_code` on came from consecutive rows of one of `files`.
  struct Rows {
    uint32_t first_code;
    uint32_t file;
    int64_t first_row;
  };

  InputVertices(std::string name, Precision precision, const ScratchDisk& disk)
      : name(std::move(name)),
        precision(precision),
        features(disk),
        cells(disk),
        cell_places(disk),
        values(disk) {}

  // Checks the chunk, and keeps its rows. `buffer` is for its own use. Throws as a spool does.
  absl::Status Add(const v1::VertexChunk& chunk, std::string& buffer);
  // Refuses `more` vertices if their codes would not fit.
  absl::Status CheckRoom(const v1::RowOrigin& origin, int64_t more) const;

  std::string name;
  Precision precision;
  std::string file;       // Its first vertex file.
  bool declared = false;  // Whether a vertex chunk came.
  ValueDictionary ids;
  ValueDictionary classes;
  std::vector<int32_t> labels;  // Codes in `classes`, or -1.
  std::vector<uint8_t> splits;
  bool has_splits = false;
  v1::VertexType described;          // Only its fields about features are set.
  std::vector<ColumnTally> tallies;  // By column.
  Spool features;
  Spool cells;
  Spool cell_places;  // A CellsPlace in `cells` for each vertex.
  // If the labels are these, a vertex that has them has the label 0.
  std::vector<std::string> value_names;
  bool binary_values = true;
  Spool values;
  std::vector<std::string> files;
  std::vector<Rows> origins;
};

}  // namespace cleave::store
