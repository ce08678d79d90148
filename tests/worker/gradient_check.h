#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

namespace cleave {

using Values = std::vector<double>;

// Within the rounding of a few float32 sums.
inline void ExpectNear(const Values& actual, const Values& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual[i], expected[i], 1e-5 * (1 + std::abs(expected[i]))) << "at " << i;
  }
}

// Checks the gradient of `function(at) . upstream` by central differences: every entry of a short
// one, and some 100 spread over a long one.
inline void ExpectGradient(const Values& actual,
                           const std::function<Values(const Values&)>& function, Values at,
                           const Values& upstream) {
  constexpr double kStep = 1e-6;
  ASSERT_EQ(actual.size(), at.size());
  Values checked;
  Values expected;
  for (size_t i = 0; i < at.size(); i += at.size() / 100 | 1) {
    const double centre = at[i];
    at[i] = centre + kStep;
    const Values above = function(at);
    at[i] = centre - kStep;
    const Values below = function(at);
    at[i] = centre;
    double slope = 0;
    for (size_t j = 0; j < upstream.size(); ++j) slope += upstream[j] * (above[j] - below[j]);
    checked.push_back(actual[i]);
    expected.push_back(slope / (2 * kStep));
  }
  ExpectNear(checked, expected);
}

}  // namespace cleave
