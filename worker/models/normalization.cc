#include "worker/models/normalization.h"

#include <string>

namespace cleave {

Normalization::Normalization(const LayerSetup& setup, int index, OperationRecorder& recorder)
    : device_(setup.device),
      parameters_(setup.parameters),
      collectives_(setup.collectives),
      recorder_(recorder) {
  const std::string prefix = NormPrefix(setup.model, index);
  gain_ = parameters_.BlockOf(prefix + "weight");
  bias_ = parameters_.BlockOf(prefix + "bias");
  if (!setup.model.HasBatchNorm()) return;
  running_mean_ = parameters_.BlockOf(prefix + "running_mean");
  running_variance_ = parameters_.BlockOf(prefix + "running_var");
}

const float* Normalization::Forward(Matrix rows, Pass pass) {
  const float* gain = parameters_.Weights(gain_).data;
  standardized_ = Shape(standardized_buffer_, rows.rows, rows.columns);
  if (is_by_batch()) {
    MeasureBatch(rows, pass);
    recorder_.Add(BatchNorm{statistics_, gain, standardized_, rows});
  } else {
    statistics_ = Shape(statistics_buffer_, rows.rows, LayerNormState::kStatistics);
    const LayerNormState state{gain, statistics_, standardized_};
    recorder_.Add(LayerNormStatistics{state, rows});
    recorder_.Add(LayerNorm{state, rows});
  }
  return parameters_.Weights(bias_).data;
}

// Each worker fills only its own rows of `moments`, so the all-reduce gathers them.
void Normalization::MeasureBatch(Matrix rows, Pass pass) {
  Matrix moments;
  if (pass == Pass::kTraining) {
    const ProcessGroupOptions& group = collectives_.options();
    moments = Shape(reduced_, int64_t{group.workers} * kWorkerMoments, rows.columns);
    const Matrix own = moments.Rows(int64_t{group.rank} * kWorkerMoments, kWorkerMoments);
    device_.Run(Fill{0, moments});
    device_.Run(Fill{static_cast<float>(rows.rows), own.Rows(kMomentCount, 1)});
    if (rows.rows > 0) {
      recorder_.Add(SumRows{rows, own.Rows(kMomentSum, 1)});
      recorder_.Flush();
      recorder_.Add(SquareDeviations{rows, own[kMomentSum], 1 / static_cast<float>(rows.rows),
                                     standardized_});
      recorder_.Add(SumRows{standardized_, own.Rows(kMomentSquares, 1)});
    }
    recorder_.Flush();
    collectives_.AllReduce(reduced_);
  }
  // Pending operations do not read these, so they stay fused with what follows.
  statistics_ = Shape(statistics_buffer_, kBatchStatistics, rows.columns);
  device_.Run(BatchNormStatistics{moments, parameters_.Weights(running_mean_).data,
                                  parameters_.Weights(running_variance_).data, statistics_});
}

void Normalization::Backward(Matrix gradient) {
  if (is_by_batch()) {
    BatchNormBackwardOf(gradient);
    return;
  }
  if (gradient.rows == 0) return;
  const LayerNormState state{parameters_.Weights(gain_).data, statistics_, standardized_};
  recorder_.Add(SumRows{gradient, parameters_.Gradient(bias_)});
  recorder_.Add(LayerNormGradientStatistics{state, gradient});
  recorder_.Add(LayerNormBackward{state, gradient});
  recorder_.Add(SumRows{standardized_, parameters_.Gradient(gain_)});
}

void Normalization::BatchNormBackwardOf(Matrix gradient) {
  const Matrix sums = Shape(reduced_, 2, gradient.columns);
  device_.Run(Fill{0, sums});
  if (gradient.rows > 0) {
    const Matrix products = Shape(products_, gradient.rows, gradient.columns);
    recorder_.Add(SumRows{gradient, sums.Rows(0, 1)});
    recorder_.Add(MultiplyElements{gradient, standardized_, products});
    recorder_.Add(SumRows{products, sums.Rows(1, 1)});
  }
  // The step's all-reduce sums these two, so they take only this worker's share.
  recorder_.RunAlone(AddRows{sums.Rows(0, 1), nullptr, parameters_.Gradient(bias_)});
  recorder_.RunAlone(AddRows{sums.Rows(1, 1), nullptr, parameters_.Gradient(gain_)});
  collectives_.AllReduce(reduced_);
  recorder_.Add(BatchNormBackward{statistics_, parameters_.Weights(gain_).data, standardized_, sums,
                                  gradient});
}

}  // namespace cleave
