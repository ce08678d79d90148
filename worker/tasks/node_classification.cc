#include "worker/tasks/node_classification.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace cleave {

NodeClassification::NodeClassification(Device& device, const VertexTable& vertices, int part)
    : device_(device),
      vertex_ids_(vertices.VerticesOf(part)),
      device_labels_(device.memory()),
      losses_(device.memory()),
      gradient_(device.memory()) {
  for (const int64_t vertex : vertex_ids_) {
    labels_.push_back(vertices.labels[vertex]);
    splits_.push_back(vertices.splits[vertex]);
  }
  device_labels_.Assign(labels_);
}

Matrix NodeClassification::Loss(const Batch& batch, Matrix logits, Matrix loss) {
  const Matrix losses = Shape(losses_, logits.rows, 1);
  const Matrix gradient = Shape(gradient_, logits.rows, logits.columns);
  device_.Run(CrossEntropy{logits, device_labels_.data(), batch.input_rows.data(),
                           1 / static_cast<float>(batch.global_targets), losses.data, gradient});
  device_.SumRows(losses, loss);
  return gradient;
}

Predictions NodeClassification::Score(const Batch& batch, Matrix logits,
                                      Collectives& collectives) const {
  Predictions predictions;
  predictions.logits.resize(logits.rows * logits.columns);
  device_.memory()->CopyOut(predictions.logits.data(), logits.data,
                            predictions.logits.size() * sizeof(float));

  // The vertices of each split, then its correct predictions, then the logits that are not finite.
  constexpr int kSplits = 4;
  std::array<int64_t, 2 * kSplits + 1> counts = {};
  auto row_logits = predictions.logits.begin();
  for (const int32_t row : batch.input_rows.ToHost(0, batch.targets())) {
    predictions.vertices.push_back(vertex_ids_[row]);
    const auto predicted = std::max_element(row_logits, row_logits + logits.columns) - row_logits;
    const int split = static_cast<int>(splits_[row]);
    ++counts[split];
    if (predicted == labels_[row]) ++counts[kSplits + split];
    row_logits += logits.columns;
  }
  counts.back() =
      std::ranges::count_if(predictions.logits, [](float logit) { return !std::isfinite(logit); });
  collectives.Sum(counts);

  const auto accuracy = [&](Split of) -> std::optional<double> {
    const int split = static_cast<int>(of);
    if (counts[split] == 0) return std::nullopt;
    return static_cast<double>(counts[kSplits + split]) / static_cast<double>(counts[split]);
  };
  predictions.validation_accuracy = accuracy(Split::kValidation);
  predictions.test_accuracy = accuracy(Split::kTest);
  predictions.finite = counts.back() == 0;
  return predictions;
}

}  // namespace cleave
