#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "graph_store/survey/row_sample.h"

namespace cleave::store {

// One label of some of a sample's rows.
struct SampledLabels {
  std::vector<size_t> rows;
  std::vector<double> values;
  bool are_quantities = false;  // Otherwise they number classes.
};

// The names of the columns that by themselves all but give one of these labels, as a column does
// that was filled in after the outcome was known.
std::vector<std::string> FindRevealingColumns(const v1::VertexType& type, const RowSample& sample,
                                              const std::vector<SampledLabels>& labels);

}  // namespace cleave::store
