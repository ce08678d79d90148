#include "partition/balance.h"

#include <algorithm>

namespace cleave {

std::vector<int64_t> Weights::Totals() const {
  std::vector<int64_t> totals(constraints_);
  for (int32_t vertex = 0; vertex < size(); ++vertex) {
    for (int constraint = 0; constraint < constraints_; ++constraint)
      totals[constraint] += (*this)[vertex][constraint];
  }
  return totals;
}

int64_t Capacity(int64_t total, int parts, double imbalance) {
  return std::max(static_cast<int64_t>(imbalance * total / parts), (total + parts - 1) / parts);
}

Loads::Loads(const Weights& weights, int parts, std::span<const int32_t> owners)
    : weights_(weights),
      parts_(parts),
      capacities_(weights.Totals()),
      loads_(int64_t{parts} * weights.constraints()) {
  for (int64_t& capacity : capacities_) capacity = Capacity(capacity, parts, weights.imbalance());
  for (int32_t vertex = 0; vertex < std::ssize(owners); ++vertex) Add(vertex, owners[vertex]);
}

bool Loads::IsOver() const {
  for (size_t i = 0; i < loads_.size(); ++i) {
    if (loads_[i] > capacities_[i % capacities_.size()]) return true;
  }
  return false;
}

double Loads::Fullness(int32_t vertex, int part) const {
  double fullest = 0;
  for (int constraint = 0; constraint < weights_.constraints(); ++constraint) {
    if (weights_[vertex][constraint] == 0) continue;
    fullest =
        std::max(fullest, static_cast<double>(Of(part, constraint)) / capacities_[constraint]);
  }
  return fullest;
}

int Loads::Emptiest(int32_t vertex) const {
  int emptiest = 0;
  double least = Fullness(vertex, 0);
  for (int part = 1; part < parts_; ++part) {
    const double fullness = Fullness(vertex, part);
    if (fullness < least) emptiest = part;
    least = std::min(least, fullness);
  }
  return emptiest;
}

}  // namespace cleave
