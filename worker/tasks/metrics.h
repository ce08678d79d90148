#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace cleave {

// A score, and whether it should have been high. It has no padding, so that workers can merge it.
struct Rated {
  float score;
  int32_t positive;
};

// The chance that a positive scores above a negative, with a tie as half. Nothing without both.
std::optional<double> RocAuc(std::vector<Rated> ratings);

// How often one class or label was predicted, true, and both.
struct Matches {
  static constexpr int64_t kCounts = 3;

  void Add(bool is_predicted, bool is_true) {
    predicted += is_predicted ? 1 : 0;
    actual += is_true ? 1 : 0;
    both += is_predicted && is_true ? 1 : 0;
  }
  void operator+=(const Matches& more) {
    predicted += more.predicted;
    actual += more.actual;
    both += more.both;
  }
  bool occurs() const { return predicted + actual > 0; }
  double F1() const { return occurs() ? 2.0 * both / (predicted + actual) : 0; }

  int64_t predicted = 0;
  int64_t actual = 0;
  int64_t both = 0;
};

class Collectives;

// Replaces each with its sum over every worker.
void SumMatches(Collectives& collectives, std::vector<Matches>& matches);

}  // namespace cleave
