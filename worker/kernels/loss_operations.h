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

  CLEAVE_HOST_DEVICE static LossAndSlope Squared(float error) { return {error * error, 2 * error}; }
  CLEAVE_HOST_DEVICE static LossAndSlope Absolute(float error) {
    return {fabsf(error), error == 0 ? 0 : copysignf(1, error)};
  }

  float loss;
  float slope;
};

// Each target's loss, summed over its values, and its gradient, both times `scale`.
struct ValueLoss {
  enum class Kind : uint8_t { kSquared, kAbsolute, kLogistic };

  int64_t rows() const { return outputs.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t target) const {
    const float* wanted = values + target_rows[target] * outputs.columns;
    const float total = SumOver<float>(warp, 0, outputs.columns, [&](int64_t i) {
      const float error = outputs[target][i] - wanted[i];
      const bool positive = wanted[i] > 0;
      const LossAndSlope own = kind == Kind::kLogistic
                                   ? LossAndSlope::Logistic(outputs[target][i], positive)
                               : kind == Kind::kAbsolute ? LossAndSlope::Absolute(error)
                                                         : LossAndSlope::Squared(error);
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
  Kind kind;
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

// An edge against the negatives that its batch shares. Its own score is query . positive, and its
// row of `scores` has the negatives'. The loss is a sampled softmax, or if `pairwise`, BPR's mean
// of -log(sigmoid(own score - a negative's)). A negative that is the edge's destination does not
// count.
//
// It replaces the scores and the positive with their gradients, and starts the query's gradient
// with the positive's share of it. All are times `scale`.
struct SharedNegativesLoss {
  int64_t rows() const { return queries.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t edge) const {
    const float* query = queries[edge];
    float* positive = positives[edge];
    const float own =
        SumOver<float>(warp, 0, queries.columns, [&](int64_t i) { return query[i] * positive[i]; });
    const LossAndSlope total = pairwise ? Pairwise(warp, edge, own) : Softmax(warp, edge, own);
    ForEachIn(warp, 0, queries.columns, [&](int64_t i) {
      queries_gradient[edge][i] = scale * total.slope * positive[i];
      positive[i] = scale * total.slope * query[i];
    });
    Once(warp, [&] { losses[edge] = scale * total.loss; });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  template <typename Warp>
  CLEAVE_HOST_DEVICE LossAndSlope Softmax(const Warp& warp, int64_t edge, float own) const {
    float* row = scores[edge];
    const int32_t answer = answers[edge];
    const float largest =
        fmaxf(own, LargestOver(warp, 0, scores.columns, [&](int64_t i) { return row[i]; }));
    const float others = SumOver<float>(warp, 0, scores.columns, [&](int64_t i) {
      return row[i] = i == answer ? 0 : expf(row[i] - largest);
    });
    const float total = others + expf(own - largest);
    ForEachIn(warp, 0, scores.columns, [&](int64_t i) { row[i] *= scale / total; });
    return {logf(total) + largest - own, -others / total};
  }

  template <typename Warp>
  CLEAVE_HOST_DEVICE LossAndSlope Pairwise(const Warp& warp, int64_t edge, float own) const {
    float* row = scores[edge];
    const int32_t answer = answers[edge];
    const float share = 1 / static_cast<float>(scores.columns);
    const float loss = SumOver<float>(warp, 0, scores.columns, [&](int64_t i) {
      const LossAndSlope pair = LossAndSlope::Logistic(row[i] - own, /*positive=*/false);
      row[i] = i == answer ? 0 : share * pair.slope;
      return i == answer ? 0 : share * pair.loss;
    });
    const float slope = SumOver<float>(warp, 0, scores.columns, [&](int64_t i) { return row[i]; });
    ForEachIn(warp, 0, scores.columns, [&](int64_t i) { row[i] *= scale; });
    return {loss, -slope};
  }

  Matrix queries;
  Matrix positives;
  Matrix scores;
  const int32_t* answers;  // Each edge's destination among the negatives, or -1.
  bool pairwise;
  float scale;
  float* losses;
  Matrix queries_gradient;
};

}  // namespace cleave
