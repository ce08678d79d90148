#pragma once

// The device's share of computing metrics, in the form that operations.h describes. They reduce
// rows of logits or scores to the little that the host needs.

#include <cmath>
#include <cstdint>

#include "common/graph/lower_bound.h"
#include "common/graph/vertex_table.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// Finds each target's predicted class, the first of its largest logits, and records it beside the
// label.
struct GradePredictions {
  struct Outcome {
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
    outcomes[target] = {splits[row], finite, labels[row], predicted,
                        in[logits.columns - 1] - in[0]};
  }

  Matrix logits;
  const int32_t* labels;  // By the part's row, like the splits.
  const Split* splits;
  const int32_t* target_rows;
  Outcome* outcomes;
};

// Ranks each link query's answer among some candidates. It adds 2 to the query's count for every
// candidate that scores higher and 1 for every tie, so the rank is 1 + count / 2.
struct CountHigherScores {
  struct Query {
    // A score from `low` to `high` ties with the answer's.
    float low;
    float high;
    // Its range of `known`: its true answers, ascending, which a filtered rank leaves out.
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
