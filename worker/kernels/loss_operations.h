#pragma once

// Losses, in the form that operations.h describes. Each computes a loss for every row together with
// its gradient, so none has a backward operation.

#include <cmath>
#include <cstdint>

#include "common/device/warp.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// Each target's cross-entropy and its gradient, both times `scale`. `gradient` may be `logits`.
struct CrossEntropy {
  int64_t rows() const { return logits.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t target) const {
    const float* in = logits[target];
    float* out = gradient[target];
    const int64_t classes = logits.columns;
    const int32_t label = labels[target_rows != nullptr ? target_rows[target] : target];
    const float weight = class_weights != nullptr ? scale * class_weights[label] : scale;
    const float largest = LargestOver(warp, 0, classes, [&](int64_t i) { return in[i]; });
    const float shortfall = largest - in[label];
    const float total =
        SumOver<float>(warp, 0, classes, [&](int64_t i) { return out[i] = expf(in[i] - largest); });
    ForEachIn(warp, 0, classes,
              [&](int64_t i) { out[i] = weight * (out[i] / total - (i == label ? 1.0F : 0.0F)); });
    Once(warp, [&] { losses[target] = weight * (logf(total) + shortfall); });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  Matrix logits;
  const int32_t* labels;  // By the part's row, or without `target_rows` by target.
  const int32_t* target_rows;
  float scale;
  float* losses;
  Matrix gradient;
  const float* class_weights = nullptr;  // Null if all classes count alike.
};

// One term of a loss, and its derivative by the model's output.
struct LossAndSlope {
  // -log(sigmoid(logit)) for a positive, and -log(1 - sigmoid(logit)) otherwise.
  CLEAVE_HOST_DEVICE static LossAndSlope Logistic(float logit, bool positive) {
    const float against = positive ? -logit : logit;
    const float slope = 1 / (1 + expf(-against));
    return {(against > 0 ? against : 0) + log1pf(expf(-fabsf(against))), positive ? -slope : slope};
  }

  float loss;
  float slope;
};

// Each target's summed squared error, or logistic loss, and its gradient, both times `scale`.
struct ValueLoss {
  int64_t rows() const { return outputs.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t target) const {
    const float* wanted = values + target_rows[target] * outputs.columns;
    const float total = SumOver<float>(warp, 0, outputs.columns, [&](int64_t i) {
      const float error = outputs[target][i] - wanted[i];
      const bool positive = wanted[i] > 0;
      const LossAndSlope own = logistic ? LossAndSlope::Logistic(outputs[target][i], positive)
                                        : LossAndSlope{error * error, 2 * error};
      const float weight = positive && positive_weights != nullptr ? positive_weights[i] : 1;
      gradient[target][i] = scale * weight * own.slope;
      return weight * own.loss;
    });
    Once(warp, [&] { losses[target] = scale * total; });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  Matrix outputs;
  const float* values;  // By the part's row.
  const int32_t* target_rows;
  bool logistic;
  const float* positive_weights;  // By column, or null.
  float scale;
  float* losses;
  Matrix gradient;
};

// A row has an edge's score and then its negatives', which together count as much as it does.
// Replaces the scores with the gradient of their logistic loss, times `scale`.
struct EdgeLoss {
  int64_t rows() const { return scores.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t edge) const {
    const float total = SumOver<float>(warp, 0, scores.columns, [&](int64_t i) {
      const float weight = scale / static_cast<float>(i == 0 ? 2 : 2 * (scores.columns - 1));
      const LossAndSlope own = LossAndSlope::Logistic(scores[edge][i], i == 0);
      scores[edge][i] = weight * own.slope;
      return weight * own.loss;
    });
    Once(warp, [&] { losses[edge] = total; });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  Matrix scores;
  float scale;
  float* losses;
};

}  // namespace cleave
