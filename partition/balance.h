#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/graph/limits.h"

namespace cleave {

// The part that owns each vertex.
using Owners = std::vector<int32_t>;

// What each vertex weighs in each of a few measures, all of which parts should share evenly.
class Weights {
 public:
  Weights(int32_t vertices, int measures, int32_t value = 0, double imbalance = kImbalance)
      : measures_(measures), imbalance_(imbalance), values_(int64_t{vertices} * measures, value) {}

  double imbalance() const { return imbalance_; }
  int measures() const { return measures_; }
  int32_t size() const { return static_cast<int32_t>(values_.size() / measures_); }
  std::span<int32_t> operator[](int32_t vertex) {
    return {values_.data() + int64_t{vertex} * measures_, static_cast<size_t>(measures_)};
  }
  std::span<const int32_t> operator[](int32_t vertex) const {
    return {values_.data() + int64_t{vertex} * measures_, static_cast<size_t>(measures_)};
  }
  std::vector<int64_t> Totals() const;

 private:
  int measures_;
  double imbalance_;
  std::vector<int32_t> values_;
};

// The most that one of `parts` may have of `total`.
int64_t Capacity(int64_t total, int parts, double imbalance = kImbalance);

// What each part holds so far. The weights must outlive it.
class Loads {
 public:
  // `owners` may be empty.
  Loads(const Weights& weights, int parts, std::span<const int32_t> owners);

  int parts() const { return parts_; }
  int64_t Of(int part, int measure) const { return loads_[part * weights_.measures() + measure]; }
  bool IsOver(int part, int measure) const { return Of(part, measure) > capacities_[measure]; }
  bool IsOver() const;

  bool Fits(int32_t vertex, int part) const {
    for (int measure = 0; const int32_t weight : weights_[vertex]) {
      if (weight > 0 && Of(part, measure) + weight > capacities_[measure]) return false;
      ++measure;
    }
    return true;
  }
  // The share of its capacity that a part has used, in the fullest measure that the vertex counts
  // in.
  double Fullness(int32_t vertex, int part) const;
  int Emptiest(int32_t vertex) const;

  void Add(int32_t vertex, int part, int sign = 1) {
    int64_t* load = &loads_[int64_t{part} * weights_.measures()];
    for (const int32_t weight : weights_[vertex]) *load++ += int64_t{sign} * weight;
  }
  void Move(int32_t vertex, int part, Owners& owners) {
    Add(vertex, owners[vertex], -1);
    Add(vertex, part);
    owners[vertex] = part;
  }

 private:
  const Weights& weights_;
  int parts_;
  std::vector<int64_t> capacities_;
  std::vector<int64_t> loads_;
};

}  // namespace cleave
