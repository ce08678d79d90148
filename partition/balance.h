#pragma once

// Keeping parts equally large. As in METIS's multi-constraint partitioning, a vertex has a weight
// in each of several constraints, such as "is a training vertex" or "in-degree", and every
// constraint must be balanced by itself.

#include <cstdint>
#include <span>
#include <vector>

#include "common/graph/limits.h"

namespace cleave {

// The part that owns each vertex.
using Owners = std::vector<int32_t>;

// A matrix of vertex weights: `weights[vertex][constraint]`. `imbalance` is the factor by which a
// part may exceed the mean, as in 1.05.
class Weights {
 public:
  Weights(int32_t vertices, int constraints, int32_t value = 0, double imbalance = kImbalance)
      : constraints_(constraints),
        imbalance_(imbalance),
        values_(int64_t{vertices} * constraints, value) {}

  double imbalance() const { return imbalance_; }
  int constraints() const { return constraints_; }
  int32_t size() const { return static_cast<int32_t>(values_.size() / constraints_); }
  std::span<int32_t> operator[](int32_t vertex) {
    return {values_.data() + int64_t{vertex} * constraints_, static_cast<size_t>(constraints_)};
  }
  std::span<const int32_t> operator[](int32_t vertex) const {
    return {values_.data() + int64_t{vertex} * constraints_, static_cast<size_t>(constraints_)};
  }
  // The sum over all vertices, for each constraint.
  std::vector<int64_t> Totals() const;

 private:
  int constraints_;
  double imbalance_;
  std::vector<int32_t> values_;
};

// The most weight that one of `parts` parts may hold, if all together hold `total`.
int64_t Capacity(int64_t total, int parts, double imbalance = kImbalance);

// The weight that each part holds in each constraint, kept up to date as vertices move. `weights`
// must outlive it. Its const methods may run on several threads while nothing moves.
class Loads {
 public:
  // Starts with the vertices where `owners` has them, or with empty parts if `owners` is empty.
  Loads(const Weights& weights, int parts, std::span<const int32_t> owners);

  int parts() const { return parts_; }
  int64_t Of(int part, int constraint) const {
    return loads_[part * weights_.constraints() + constraint];
  }
  bool IsOver(int part, int constraint) const {
    return Of(part, constraint) > capacities_[constraint];
  }
  // Whether any part exceeds its capacity in any constraint.
  bool IsOver() const;

  // Whether the part could take the vertex without exceeding a capacity.
  bool Fits(int32_t vertex, int part) const {
    for (int constraint = 0; const int32_t weight : weights_[vertex]) {
      if (weight > 0 && Of(part, constraint) + weight > capacities_[constraint]) return false;
      ++constraint;
    }
    return true;
  }
  // The share of its capacity that the part has used, in the fullest of the constraints in which
  // the vertex has weight.
  double Fullness(int32_t vertex, int part) const;
  // The part with the least Fullness for this vertex.
  int Emptiest(int32_t vertex) const;

  // Adds the vertex's weights to the part, or with a `sign` of -1 takes them away.
  void Add(int32_t vertex, int part, int sign = 1) {
    int64_t* load = &loads_[int64_t{part} * weights_.constraints()];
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
