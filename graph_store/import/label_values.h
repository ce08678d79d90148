#pragma once

// Reads the labels of vertices and edges. They are classes, or if a chunk's `value_names` is not
// empty, rows of numbers, as for regression and multi-label classification.

#include <cmath>

#include "graph_store/import/chunk_columns.h"
#include "graph_store/import/point_zero.h"
#include "graph_store/names.h"

namespace cleave::store {

// A stored type's classes, with their stored numbers as codes.
inline ValueDictionary ClassesOf(const v1::VertexType& stored) {
  ValueDictionary classes;
  for (const std::string& name : stored.classes()) {
    classes.Add(Value::FromText(name, stored.text_classes()));
  }
  return classes;
}

// Adds a row's label to what was ClassesOf(stored), and returns its code. Refuses one that would
// change the order of the stored classes, or that is one of them in another spelling.
inline absl::StatusOr<uint32_t> AddClass(const v1::RowOrigin& origin, const ColumnView& labels,
                                         int64_t row, const v1::VertexType& stored,
                                         ValueDictionary& classes) {
  Value label = labels.At(row);
  if (!stored.classes().empty() && !stored.text_classes()) {
    if (!label.integer) {
      return BadCell(origin, row, "label",
                     Quoted(label.text) + " is text, but the dataset's labels are integers");
    }
    label = {label.integer};
  }
  if (stored.text_classes() && classes.Find(label) == ValueDictionary::kNoCode) {
    CLEAVE_RETURN_IF_ERROR(PointZeroWatch::CheckAbsent(origin, "label", labels, row, classes));
  }
  return classes.Add(label);
}

// Lists the classes in `description`, sorted, and returns each code's place in that list.
inline std::vector<uint32_t> DescribeClasses(ValueDictionary& classes,
                                             v1::VertexType& description) {
  const std::vector<uint32_t> order = classes.Sort();
  description.clear_classes();
  for (const uint32_t code : order) description.add_classes(classes.ToString(code));
  description.set_text_classes(classes.is_text());
  return RanksOf(order);
}

// Refuses a chunk of values unless it has a float for each row and name, and no class labels.
inline absl::Status CheckValueShape(const v1::VertexChunk& chunk) {
  if (chunk.has_labels()) {
    return BadCell(chunk.origin(), 0, "label", "malformed chunk: it has both labels and values");
  }
  return CheckArray(chunk.origin(), "label", chunk.values(), chunk.rows(),
                    chunk.value_names_size() * int64_t{sizeof(float)});
}

// Whether a row of a checked chunk is labelled: all its values are finite, where an unlabelled
// row's are all NaN. Refuses a mixture. Clears `binary` if a value is neither 0 nor 1.
inline absl::StatusOr<bool> HasValues(const v1::VertexChunk& chunk, int64_t row, bool& binary) {
  const int64_t width = chunk.value_names_size();
  const bool present = !std::isnan(ValueAt<float>(chunk.values(), row * width));
  for (int64_t i = 0; i < width; ++i) {
    const auto value = ValueAt<float>(chunk.values(), row * width + i);
    if (present ? !std::isfinite(value) : !std::isnan(value)) {
      return BadCell(chunk.origin(), row, chunk.value_names(static_cast<int>(i)),
                     "a vertex has a finite number for each of its values, or for none");
    }
    binary = binary && (!present || value == 0 || value == 1);
  }
  return present;
}

}  // namespace cleave::store
