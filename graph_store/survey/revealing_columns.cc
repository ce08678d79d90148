// Sort the rows by one column. If that column gives the label, in any way, then rows that end up
// side by side have nearly the same label. So each column is judged by how much neighbours' labels
// differ, against how much those of any two rows do. That needs no model, finds relations that are
// not monotonic, and is not fooled by a rare class.

#include "graph_store/survey/revealing_columns.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "common/columns/words.h"
#include "common/graph/keyed_random.h"
#include "graph_store/survey/fit_encoders.h"

namespace cleave::store {
namespace {

// With two classes, this is a column that is right 97 times in 100.
constexpr double kLargestShareOfClassChanges = 0.12;
// The share of the variance that the column leaves unexplained.
constexpr double kLargestShareOfVariance = 0.02;
// With fewer expected changes, luck could pass for a leak.
constexpr double kFewestChanges = 15;
// Wider vectors are probably embeddings, and are not searched.
constexpr int64_t kWidestVector = 64;

// The expected difference between two rows' labels, summed over as many pairs as there are rows.
double DifferencesByChance(const SampledLabels& labels) {
  const auto rows = static_cast<double>(labels.values.size());
  if (labels.are_quantities) {
    Moments moments;
    for (const double value : labels.values) moments.Add(value);
    return rows < 2 * kFewestChanges ? 0 : 2 * moments.squared_deviations;
  }
  std::map<double, double> counts;
  for (const double value : labels.values) ++counts[value];
  double changes = rows;
  for (const auto& [label, count] : counts) changes -= count * count / rows;
  return changes < kFewestChanges ? 0 : changes;
}

// `keys` has a value for each row of the sample.
bool Reveals(const std::vector<double>& keys, const SampledLabels& labels, double by_chance) {
  // Ties are shuffled, since ids are often in the order of the labels.
  std::vector<std::tuple<double, uint64_t, double>> sorted;
  sorted.reserve(labels.rows.size());
  for (size_t i = 0; const size_t row : labels.rows) {
    sorted.emplace_back(std::isnan(keys[row]) ? -INFINITY : keys[row],
                        KeyedRandom().With(static_cast<int64_t>(row)).key(), labels.values[i++]);
  }
  std::ranges::sort(sorted);
  double differences = 0;
  for (size_t i = 1; i < sorted.size(); ++i) {
    const double step = std::get<2>(sorted[i]) - std::get<2>(sorted[i - 1]);
    differences += labels.are_quantities ? step * step : step != 0 ? 1 : 0;
  }
  return differences < by_chance * (labels.are_quantities ? kLargestShareOfVariance
                                                          : kLargestShareOfClassChanges);
}

std::vector<double> KeysOf(const RowSample& sample, const v1::Column& column, int64_t offset) {
  if (IsNumeric(column)) return sample.Numbers(offset);
  if (column.kind() == v1::Column::KIND_TIMESTAMP) return sample.Timestamps(offset);
  std::vector<double> keys;
  for (const std::string_view cell : sample.Cells(offset)) {
    // Free text seldom repeats, but may give the label by being there.
    const bool by_presence = column.kind() == v1::Column::KIND_TEXT && !IsGap(cell);
    keys.push_back(by_presence ? 0 : static_cast<double>(HashCategory(cell)));
  }
  return keys;
}

}  // namespace

std::vector<std::string> FindRevealingColumns(const v1::VertexType& type, const RowSample& sample,
                                              const std::vector<SampledLabels>& labels) {
  std::vector<double> by_chance(labels.size());
  std::ranges::transform(labels, by_chance.begin(), DifferencesByChance);
  const auto reveals_any = [&](const std::vector<double>& keys) {
    for (size_t i = 0; i < labels.size(); ++i) {
      if (by_chance[i] > 0 && Reveals(keys, labels[i], by_chance[i])) return true;
    }
    return false;
  };
  std::vector<std::string> names;
  const Columns columns = ColumnsOf(type);
  const ColumnIndex index(columns);
  for (const auto& [column, offset] : index.places()) {
    if (column->left_out() != v1::Column::LEFT_OUT_UNSPECIFIED || column->width() > kWidestVector) {
      continue;
    }
    for (int64_t i = 0; i < std::max<int64_t>(column->width(), 1); ++i) {
      if (!reveals_any(KeysOf(sample, *column, offset + i))) continue;
      names.push_back(column->name() + (column->width() > 1 ? "[" + std::to_string(i) + "]" : ""));
    }
  }
  return names;
}

}  // namespace cleave::store
