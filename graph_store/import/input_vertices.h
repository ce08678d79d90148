#pragma once

// What an import has collected of one vertex type. InputGraph fills it, and WriteGraph stores it.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/catalog.pb.h"
#include "common/graph/precision.h"
#include "graph_store/import/column_tally.h"
#include "graph_store/import/point_zero.h"
#include "graph_store/import/split_columns.h"
#include "graph_store/import/value_dictionary.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// The vertices in the order in which they came. A vertex's code in `ids` is its index into `labels`
// and `splits`, and its row in `features` and `cell_places`. If the type has no vertex file, so
// that only edges name its vertices, there are just the ids. For one thread at a time.
struct InputVertices {
  // For error messages: the vertices from `first_code` on came from consecutive rows of
  // `files[file]`.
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

  // Checks the chunk, and keeps its rows. `buffer` is scratch space. Run it under
  // CatchScratchErrors.
  absl::Status Add(const v1::VertexChunk& chunk, std::string& buffer);
  // Records that some of the vertices have ids from `column`.
  void NoteIdType(const v1::ValueColumn& column);
  // Checks what only the whole input shows, and fills in gaps for the vertices that no file listed.
  absl::Status Finish();
  // Refuses `more` vertices if their codes would not fit.
  absl::Status CheckCodesFit(const v1::RowOrigin& origin, int64_t more) const;

  std::string name;
  Precision precision;
  std::string file;           // Its first vertex file.
  bool declared = false;      // Whether a vertex chunk came.
  bool labels_began = false;  // Whether one had `only_labels`.
  ValueDictionary ids;
  std::optional<std::string> id_type;  // Empty if they came with several.
  ValueDictionary classes;
  PointZeroWatch id_spellings;
  PointZeroWatch class_spellings;
  // Codes in `classes`, or -1. Until Finish, the vertices that only edges name have no entry.
  std::vector<int32_t> labels;
  int64_t listed_with_features = 0;
  SplitColumns splits;
  std::vector<int64_t> times;        // Empty unless a column is the time.
  v1::VertexType described;          // Only its fields about features, and `unlisted`.
  std::vector<ColumnTally> tallies;  // By column.
  Spool features;
  Spool cells;
  Spool cell_places;  // A CellsPlace in `cells` for each vertex.
  // Not empty if the labels are rows of numbers, which lie in `values`. An entry of `labels` is
  // then 0 if the vertex has such a row.
  std::vector<std::string> value_names;
  bool binary_values = true;
  Spool values;
  // The vertex of each row of `values`, if they came apart from the vertices and in another order.
  std::vector<uint32_t> value_codes;
  std::vector<std::string> files;
  std::vector<Rows> origins;
};

}  // namespace cleave::store
