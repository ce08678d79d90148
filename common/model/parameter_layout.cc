#include "common/model/parameter_layout.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cleave {

ParameterBlock ParameterLayout::Allocate(int64_t rows, int64_t columns) {
  const ParameterBlock block{size_, rows, columns, columns};
  size_ += (rows * columns + kAlignment - 1) / kAlignment * kAlignment;
  return block;
}

void ParameterLayout::Declare(ParameterSpec parameter) {
  parameters_.push_back(std::move(parameter));
}

void ParameterLayout::DeclareMatrix(const std::string& name, int64_t from, int64_t to) {
  Declare({name, {to, from}, Allocate(to, from), LinearBound(from)});
}

void ParameterLayout::DeclareLinear(const std::string& prefix, int64_t from, int64_t to) {
  DeclareMatrix(prefix + "weight", from, to);
  Declare({prefix + "bias", {to}, Allocate(1, to), LinearBound(from)});
}

const ParameterSpec* ParameterLayout::Find(std::string_view name) const {
  const auto found = std::ranges::find(parameters_, name, &ParameterSpec::name);
  return found == parameters_.end() ? nullptr : &*found;
}

double GlorotBound(int64_t rows, int64_t columns) {
  return std::sqrt(6.0 / static_cast<double>(rows + columns));
}

double LinearBound(int64_t in_width) { return 1 / std::sqrt(static_cast<double>(in_width)); }

}  // namespace cleave
