#pragma once

// Losses, in the form that operations.h describes. Each computes a loss for every row together with
// its gradient, so none has a backward operation.

#include <cmath>
#include <cstdint>

#include "worker/kernels/matrix.h"

namespace cleave {

// Each target's cross-entropy and its gradient, both times `scale`. `gradient` may be `logits`.
struct CrossEntropy {
  int64_t rows() const { return logits.rows; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void operator()(int64_t target, int64_t /*column*/) const {
    const float* in = logits[target];
    float* out = gradient[target];
    const int32_t label = labels[target_rows != nullptr ? target_rows[target] : target];
    const float weight = class_weights != nullptr ? scale * class_weights[label] : scale;
    float largest = in[0];
    for (int64_t i = 1; i < logits.columns; ++i) largest = in[i] > largest ? in[i] : largest;
    const float shortfall = largest - in[label];
    float total = 0;
    for (int64_t i = 0; i < logits.columns; ++i) total += out[i] = expf(in[i] - largest);
    for (int64_t i = 0; i < logits.columns; ++i) {
      out[i] = weight * (out[i] / total - (i == label ? 1.0F : 0.0F));
    }
    losses[target] = weight * (logf(total) + shortfall);
  }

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
  CLEAVE_HOST_DEVICE void operator()(int64_t target, int64_t /*column*/) const {
    const float* wanted = values + target_rows[target] * outputs.columns;
    float total = 0;
    for (int64_t i = 0; i < outputs.columns; ++i) {
      const float error = outputs[target][i] - wanted[i];
      const bool positive = wanted[i] > 0;
      const LossAndSlope own = logistic ? LossAndSlope::Logistic(outputs[target][i], positive)
                                        : LossAndSlope{error * error, 2 * error};
      const float weight = positive && positive_weights != nullptr ? positive_weights[i] : 1;
      total += weight * own.loss;
      gradient[target][i] = scale * weight * own.slope;
    }
    losses[target] = scale * total;
  }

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
  CLEAVE_HOST_DEVICE void operator()(int64_t edge, int64_t /*column*/) const {
    float total = 0;
    for (int64_t i = 0; i < scores.columns; ++i) {
      const float weight = scale / static_cast<float>(i == 0 ? 2 : 2 * (scores.columns - 1));
      const LossAndSlope own = LossAndSlope::Logistic(scores[edge][i], i == 0);
      total += weight * own.loss;
      scores[edge][i] = weight * own.slope;
    }
    losses[edge] = total;
  }

  Matrix scores;
  float scale;
  float* losses;
};

}  // namespace cleave
