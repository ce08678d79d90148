#include "worker/evaluator.h"

#include <algorithm>
#include <utility>

namespace cleave {

Scores Evaluator::Validate() {
  if (sweeps_) return Sweep(nullptr);
  if (!validation_batch_) validation_batch_ = worker_.batches.Evaluation(BatchKind::kValidation);
  return Evaluate(*validation_batch_, nullptr);
}

Scores Evaluator::Predict(const TakePredictions& take) {
  validation_batch_.reset();
  return sweeps_ ? Sweep(take) : Evaluate(worker_.batches.Evaluation(BatchKind::kPrediction), take);
}

Scores Evaluator::Evaluate(const Batch& batch, const TakePredictions& take) {
  Score(batch, model_.Forward(batch, loader_.Load(worker_.features, batch), Pass::kEvaluation),
        take);
  return worker_.task.TakeScores(worker_.collectives);
}

Scores Evaluator::Sweep(const TakePredictions& take) {
  const Processor& processor = worker_.device.processor();
  const TeamOptions& team = worker_.collectives.team();
  std::optional<RowStore> below;
  for (int layer = 0; layer < model_.layers(); ++layer) {
    const RowStore& input = layer == 0 ? worker_.features : *below;
    std::optional<RowStore> output;
    if (layer < model_.layers() - 1) {
      output.emplace(processor, input.rows(), RowFormat{model_.OutWidth(layer)},
                     Room::On(processor, 0));
    }
    for (int64_t run = 0, more = 1; more != 0; ++run) {
      const Batch& batch = worker_.batches.NextSweep();
      more = batch.more ? 1 : 0;
      // Each replica needs all of a hidden layer, but they can share the last.
      if (!output && run % (team.workers / team.parts) != team.rank / team.parts) continue;
      const Matrix rows = model_.EvaluateLayer(layer, batch, loader_.Load(input, batch));
      if (output) {
        output->Write(batch.input_rows.ToHost(0, rows.rows), ToHost(rows).data());
      } else {
        Score(batch, rows, take);
      }
      // A part with no vertex in this run has copied nothing, so has not waited for its sends.
      worker_.device.memory()->Synchronize();
    }
    below = std::move(output);
  }
  return worker_.task.TakeScores(worker_.collectives);
}

void Evaluator::Score(const Batch& batch, Matrix logits, const TakePredictions& take) {
  worker_.task.Count(batch, logits);
  constexpr int64_t kBytesAtOnce = int64_t{1} << 20;
  const int64_t most = kBytesAtOnce / (logits.columns * sizeof(float) + sizeof(int64_t)) + 1;
  for (int64_t first = 0; take && first < logits.rows; first += most) {
    const int64_t count = std::min(most, logits.rows - first);
    take(batch.vertex_ids.ToHost(first, count), ToHost(logits.Rows(first, count)));
  }
}

std::vector<float> Evaluator::ToHost(Matrix rows) const {
  std::vector<float> host(rows.rows * rows.columns);
  worker_.device.memory()->CopyOut(host.data(), rows.data, host.size() * sizeof(float));
  return host;
}

}  // namespace cleave
