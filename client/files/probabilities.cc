#include "client/files/probabilities.h"

#include <algorithm>
#include <cmath>

namespace cleave {
namespace {

void Softmax(std::span<float> row) {
  const double greatest = std::ranges::max(row);
  double total = 0;
  for (float& value : row) {
    // Subtracting the greatest prevents overflow, but would make NaN of an infinite logit.
    value = value == greatest ? 1 : static_cast<float>(std::exp(value - greatest));
    total += value;
  }
  for (float& value : row) value = static_cast<float>(value / total);
}

}  // namespace

std::vector<float> Probabilities(const v1::Classes& outputs, std::span<const float> logits) {
  std::vector<float> values(logits.begin(), logits.end());
  if (outputs.kind() == v1::Classes::KIND_LABELS) {
    for (float& value : values) value = static_cast<float>(1 / (1 + std::exp(-1.0 * value)));
    return values;
  }
  const size_t width = outputs.names_size();
  for (size_t first = 0; width > 0 && first + width <= values.size(); first += width) {
    Softmax(std::span(values).subspan(first, width));
  }
  return values;
}

}  // namespace cleave
