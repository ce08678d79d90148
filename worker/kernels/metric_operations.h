#pragma once

// The device's share of computing metrics, in the form that operations.h describes. They reduce
// rows of logits or scores to the little that the host needs.

#include <cmath>
#include <cstdint>

#include "common/device/warp.h"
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
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t target) const {
    const float* in = logits[target];
    const int64_t predicted = ReduceOver(
        warp, 0, logits.columns, int64_t{0}, [](int64_t i) { return i; },
        [&](int64_t a, int64_t b) { return in[b] > in[a] || (in[b] == in[a] && b < a) ? b : a; });
    const int32_t not_finite = SumOver<int32_t>(
        warp, 0, logits.columns, [&](int64_t i) { return fabsf(in[i]) < INFINITY ? 0 : 1; });
    const int32_t row = target_rows[target];
    Once(warp, [&] {
      outcomes[target] = {splits[row], not_finite == 0, labels[row],
                          static_cast<int32_t>(predicted), in[logits.columns - 1] - in[0]};
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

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
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t index) const {
    const Query query = queries[index];
    const float* in = scores[index];
    const int64_t count = scores.columns;
    const int32_t all =
        SumOver<int32_t>(warp, 0, count, [&](int64_t i) { return query.Of(in[i]); });
    const int64_t begin = LowerBound(known, query.first_known, query.end_known, candidates[0]);
    const int64_t end = LowerBound(known, begin, query.end_known, candidates[count - 1] + 1);
    const int32_t filtered = SumOver<int32_t>(warp, begin, end, [&](int64_t i) {
      const int64_t place = LowerBound(candidates, 0, count, known[i]);
      return candidates[place] == known[i] ? query.Of(in[place]) : 0;
    });
    Once(warp, [&] { counts[index] += all - filtered; });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  Matrix scores;  // Queries by candidates.
  const Query* queries;
  const int32_t* candidates;  // Ascending.
  const int32_t* known;
  int64_t* counts;
};

}  // namespace cleave
