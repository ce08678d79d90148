#pragma once

// The stretch of time that a job's training sees.

#include <algorithm>
#include <cstdint>

#include "common/graph/edge_columns.h"

namespace cleave::store {

struct TrainingTimes {
  // Call it for each vertex and edge that training sees.
  void Note(int64_t time) {
    if (time == kTimeless) return;
    earliest = std::min(earliest, time);
    latest = std::max(latest, time);
  }

  // Encoders.time_span, for a dataset that has times.
  int64_t Span() const {
    const int64_t end = latest_target == kTimeless ? latest : latest_target;
    if (end <= earliest) return 1;
    int64_t span = 0;
    return __builtin_sub_overflow(end, earliest, &span) ? kEndOfTime : span;
  }

  // No encoder is fitted on anything later than this.
  int64_t until = kEndOfTime;
  // Of the vertices, targets or edges that the job trains on. kTimeless if those have no times.
  int64_t latest_target = kTimeless;
  int64_t earliest = kEndOfTime;
  int64_t latest = kTimeless;
};

}  // namespace cleave::store
