#pragma once

// The kernels of losses and metrics, in the form that graph_operations.h describes.

#include <cmath>
#include <cstdint>

#include "common/graph/lower_bound.h"
#include "common/graph/vertex_table.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// Each target's cross-entropy and its gradient, both times `scale`. The gradient may be the logits.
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
  const float* class_weights = nullptr;
};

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

// How each target's prediction, the first of its largest logits, turned out.
struct Grade {
  struct Event {
    Split split;
    bool finite;
    int32_t label;
    int32_t predicted;
    float margin;  // Of the last class over the first.
  };

  int64_t rows() const { return logits.rows; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void operator()(int64_t target, int64_t /*column*/) const {
    const float* in = logits[target];
    int32_t predicted = 0;
    bool finite = true;
    for (int32_t i = 0; i < logits.columns; ++i) {
      if (in[i] > in[predicted]) predicted = i;
      finite = finite && fabsf(in[i]) < INFINITY;
    }
    const int32_t row = target_rows[target];
    marks[target] = {splits[row], finite, labels[row], predicted, in[logits.columns - 1] - in[0]};
  }

  Matrix logits;
  const int32_t* labels;  // By the part's row, like the splits.
  const Split* splits;
  const int32_t* target_rows;
  Event* marks;
};

// Adds to each query's count 2 for every candidate that beats its answer, and 1 for every tie.
struct CountRivals {
  struct Query {
    // A score from the one to the other ties.
    float low;
    float high;
    // Its stretch of `known`, whose ascending vertices do not count.
    int64_t first_known;
    int64_t end_known;

    CLEAVE_HOST_DEVICE int Of(float score) const {
      return (score >= low ? 1 : 0) + (score > high ? 1 : 0);
    }
  };

  int64_t rows() const { return scores.rows; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void operator()(int64_t index, int64_t /*column*/) const {
    const Query query = queries[index];
    const float* in = scores[index];
    int32_t count = 0;
    for (int64_t i = 0; i < scores.columns; ++i) count += query.Of(in[i]);
    for (int64_t i = LowerBound(known, query.first_known, query.end_known, candidates[0]);
         i < query.end_known; ++i) {
      const int64_t place = LowerBound(candidates, 0, scores.columns, known[i]);
      if (place == scores.columns) break;
      if (candidates[place] == known[i]) count -= query.Of(in[place]);
    }
    counts[index] += count;
  }

  Matrix scores;  // Queries by candidates.
  const Query* queries;
  const int32_t* candidates;  // Ascending.
  const int32_t* known;
  int64_t* counts;
};

}  // namespace cleave
