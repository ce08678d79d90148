#include "common/job/label_checks.h"

#include <string>

#include "common/job/outputs.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr char kValuesHint[] = "name their columns in dataset.yaml as values: [NAME, ...]";

}  // namespace

absl::Status CheckClassLabels(const v1::VertexType& type) {
  if (type.value_names().empty()) return absl::OkStatus();
  return BadInput(
      "the labels are fractions or lists, not classes; set task: node_regression or "
      "multilabel_classification");
}

absl::Status CheckEdgeClassLabels(const v1::VertexType& rows) {
  if (rows.value_names().empty()) return absl::OkStatus();
  return BadInput("the edges' labels are quantities, not classes; set task: edge_regression");
}

absl::Status CheckBinaryLabels(const v1::VertexType& type) {
  const bool has_values = !type.value_names().empty();
  if (has_values && type.binary_values()) return absl::OkStatus();
  return BadInput("multilabel_classification needs a row of 0 and 1 for each vertex; ",
                  has_values ? "the dataset has other values" : kValuesHint);
}

absl::Status CheckNumericLabels(const v1::VertexType& type) {
  for (const std::string& name : type.classes()) {
    if (NumberNamed(name)) continue;
    return BadInput("regression needs numbers, and one label is '", name, "'; ", kValuesHint);
  }
  return absl::OkStatus();
}

}  // namespace cleave
