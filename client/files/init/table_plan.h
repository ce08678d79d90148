#pragma once

// Decides what each sampled table becomes in a manifest, and which columns have which roles.

#include <string>
#include <vector>

#include "client/files/init/key_search.h"

namespace cleave {

enum class TableUse {
  kNone,
  kVertices,
  kLabels,  // Only labels, for the vertices of another table.
  kEdges,
  kTargets,
};

// An end of an edge table.
struct EdgeEnd {
  int column = kNoColumn;
  std::string type;
  bool has_table = false;
};

// Its members are indices of the table's columns, or kNoColumn.
struct TablePlan : TableKeys {
  TableUse use = TableUse::kNone;
  std::string type;  // Of its vertices, its edges, or the vertices that it labels.
  int time = kNoColumn;
  int time_from = kNoColumn;
  int label = kNoColumn;
  int unfit_label = kNoColumn;  // It looks like one, but the rows will not do as targets.
  std::vector<EdgeEnd> ends;

  bool GivesLabels() const { return use == TableUse::kTargets || use == TableUse::kLabels; }
  bool HasTimes() const { return time != kNoColumn || time_from != kNoColumn; }
};

// One for each table. A table of vertices without an `id` is to get generated ones.
std::vector<TablePlan> PlanTables(const std::vector<TableSample>& tables);

}  // namespace cleave
