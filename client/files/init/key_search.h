#pragma once

// Guesses tables' ids and foreign keys, from the names of their columns and from sampled values.

#include <vector>

#include "client/files/init/table_sample.h"

namespace cleave {

// A column whose values are another table's ids, or its own table's.
struct FoundKey {
  int column = kNoColumn;
  int table = 0;         // The one that it refers to.
  bool by_name = false;  // Otherwise only its values suggest it.
  // The share of its distinct values that were seen among those ids.
  double contained = 0;
};

struct TableKeys {
  bool IsKey(int column) const;

  int id = kNoColumn;
  std::vector<FoundKey> keys;  // By column.
};

// Whether the table's name says that it gives labels to the rows of another, as "targets" does.
bool IsNamedForLabels(const TableSample& table);

// One for each table. Every table that a key refers to has an id.
std::vector<TableKeys> FindKeys(const std::vector<TableSample>& tables);

}  // namespace cleave
