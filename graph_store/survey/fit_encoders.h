#pragma once

// Fits the encoders that turn raw columns into a model's inputs, as scikit-learn's `fit` would:
// scales for numbers, and vocabularies for categories and words. docs/columns.md states the rules.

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
    squared_deviations += step * (value - mean);
  }
  double deviation() const { return count == 0 ? 0 : std::sqrt(squared_deviations / count); }

  int64_t count = 0;
  double mean = 0;
  double squared_deviations = 0;  // Of the distances from the mean.
};

// Fits an encoder for each of the type's columns on the sampled rows. A column gets none if it is
// left out, or if no category or word in it repeats. The time gets one if no other does.
v1::VertexEncoders FitEncoders(const v1::VertexType& type, const RowSample& sample);

// The scale that gives values with these moments a mean of 0 and a deviation of 1.
v1::NumberScale Standardizing(const Moments& moments);
// The same for a vertex's regression target, which stays as it is if it is near enough to that.
v1::NumberScale FitTarget(const Moments& moments);

}  // namespace cleave::store
