#pragma once

// How old an edge is at a target's cut-off, as a model's input. A sampler gives each edge a code,
// and a worker looks its inputs up in a table with a row for each code, as in an embedding.
//
// A code has two rounded logarithms: of the age, and of how many edges of that type the destination
// had by then. The count is there because a mean of the latest few edges cannot tell it.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

namespace cleave::edge_ages {

// A row has exp(-age / scale) for scales that fall from the graph's time span by thirds, then the
// count's logarithm, and then a 1, which tells a vertex with edges from one without.
inline constexpr int kScales = 14;
inline constexpr int kWidth = kScales + 2;

inline constexpr int kStepsPerDoubling = 4;
inline constexpr int kAgeSteps =
    64 * kStepsPerDoubling + 1;  // The last is for an edge without one.
inline constexpr int kTimelessStep = kAgeSteps - 1;
inline constexpr int kCountSteps = 12 * kStepsPerDoubling;

// The code of an added self-loop, or of a relational model's root. Its row is zero.
inline constexpr int32_t kNone = 0;

// Rounds a positive number down to its three leading bits.
inline int StepOf(uint64_t value) {
  const int zeros = std::countl_zero(value);
  const auto fraction = static_cast<int>(value << zeros >> 61) - kStepsPerDoubling;
  return (63 - zeros) * kStepsPerDoubling + fraction;
}

inline double ValueOf(int step) {
  return std::ldexp(1 + static_cast<double>(step % kStepsPerDoubling) / kStepsPerDoubling,
                    step / kStepsPerDoubling);
}

inline int32_t CodeOf(int age_step, int64_t count) {
  return 1 + age_step * kCountSteps + std::min(StepOf(count), kCountSteps - 1);
}

// The rows of all codes.
inline std::vector<float> Table(int64_t time_span) {
  constexpr double kScaleRatio = 3;
  constexpr double kCountScale = 0.25;  // So that usual counts give about 1.
  std::vector<float> rows(kWidth);
  for (int age = 0; age < kAgeSteps; ++age) {
    std::vector<float> decays(kScales);
    for (int i = 0; i < kScales && age != kTimelessStep; ++i) {
      const double decay = std::exp(-ValueOf(age) * std::pow(kScaleRatio, i) / time_span);
      // Subnormal floats would slow every product that they enter.
      decays[i] = decay < 1e-6 ? 0 : static_cast<float>(decay);
    }
    for (int count = 0; count < kCountSteps; ++count) {
      rows.insert(rows.end(), decays.begin(), decays.end());
      rows.push_back(static_cast<float>(kCountScale * std::log1p(ValueOf(count))));
      rows.push_back(1);
    }
  }
  return rows;
}

}  // namespace cleave::edge_ages
