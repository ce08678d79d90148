#include "worker/tasks/node_classification.h"

#include <utility>

namespace cleave {

NodeClassification::NodeClassification(Device& device, const Labels& labels)
    : device_(device),
      labels_(labels),
      losses_(device.memory()),
      gradient_(device.memory()),
      marks_(device.memory()) {}

Matrix NodeClassification::Loss(const Batch& batch, Matrix logits, Matrix loss) {
  const Matrix losses = Shape(losses_, logits.rows, 1);
  const Matrix gradient = Shape(gradient_, logits.rows, logits.columns);
  device_.RunChain(
      Chain{CrossEntropy{logits, labels_.classes.data(), batch.input_rows.data(),
                         1 / static_cast<float>(batch.global_targets), losses.data, gradient},
            SumRows{losses, loss}});
  return gradient;
}

void NodeClassification::Count(const Batch& batch, Matrix logits) {
  device_.Run(Grade{logits, labels_.classes.data(), labels_.splits.data(), batch.input_rows.data(),
                    marks_.Resize(logits.rows)});
  for (const auto [split, correct, finite] : marks_.ToHost()) {
    ++counts_[static_cast<int>(split)];
    if (correct) ++counts_[kSplits + static_cast<int>(split)];
    if (!finite) ++counts_.back();
  }
}

Scores NodeClassification::TakeScores(Collectives& collectives) {
  auto counts = std::exchange(counts_, {});
  collectives.Sum(counts);
  const auto accuracy = [&](Split of) -> std::optional<double> {
    const int split = static_cast<int>(of);
    if (counts[split] == 0) return std::nullopt;
    return static_cast<double>(counts[kSplits + split]) / static_cast<double>(counts[split]);
  };
  return {accuracy(Split::kValidation), accuracy(Split::kTest), counts.back() == 0};
}

}  // namespace cleave
