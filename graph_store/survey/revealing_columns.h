#pragma once

// Detects target leakage: a feature column that gives the label away, as one does that was filled
// in after the outcome was known.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "graph_store/survey/row_sample.h"

namespace cleave::store {

// The search sorts the rows for each column and label, so callers give it at most this many.
inline constexpr int64_t kMostRowsSearched = 4096;

// The values of one label, for those rows of a RowSample that have it. `rows` indexes the sample,
// and `values` is parallel to it.
struct SampledLabels {
  std::vector<size_t> rows;
  std::vector<double> values;
  bool are_quantities = false;  // Otherwise they number classes.
};

// The names of the columns from which, alone, one of these labels can be predicted almost
// perfectly.
std::vector<std::string> FindRevealingColumns(const v1::VertexType& type, const RowSample& sample,
                                              const std::vector<SampledLabels>& labels);

}  // namespace cleave::store
