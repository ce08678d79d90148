#pragma once

// The rules that choose each column's encoder. docs/columns.md states them for users.

#include <cmath>
#include <cstdint>

#include "cleave/v1/dataset.pb.h"
#include "graph_store/survey/row_sample.h"

namespace cleave::store {

// A mean and a variance by Welford's method, which stays exact for values far from zero.
struct Moments {
  void Add(double value) {
    const double step = value - mean;
    mean += step / static_cast<double>(++count);
    squares += step * (value - mean);
  }
  double deviation() const { return count == 0 ? 0 : std::sqrt(squares / count); }

  int64_t count = 0;
  double mean = 0;
  double squares = 0;  // Of the distances from the mean.
};

// Has none for a column that is left out, or in which no category or word repeats.
v1::VertexEncoders FitEncoders(const v1::VertexType& type, const RowSample& sample);

// For a regression target with these moments.
v1::NumberScale FitTarget(const Moments& moments);

}  // namespace cleave::store
