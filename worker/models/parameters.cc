#include "worker/models/parameters.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

namespace cleave {

namespace {

std::vector<float> InitialWeights(const ParameterLayout& layout, int64_t seed) {
  std::vector<float> weights(layout.size());
  for (int64_t tensor = 0; tensor < std::ssize(layout.parameters()); ++tensor) {
    const auto& [name, shape, block, bound, centre, given] = layout.parameters()[tensor];
    if (!given.empty()) {
      std::ranges::copy(given, weights.begin() + block.offset);
      continue;
    }
    for (int64_t row = 0; row < block.rows; ++row) {
      const KeyedRandom random = KeyedRandom(seed, Purpose::kInitialWeights).With(tensor).With(row);
      for (int64_t column = 0; column < block.columns; ++column) {
        weights[block.offset + row * block.stride + column] =
            static_cast<float>(centre + SignedUniform(random, column) * bound);
      }
    }
  }
  return weights;
}

}  // namespace

double SignedUniform(KeyedRandom random, int64_t counter) {
  constexpr int kRandomBits = 32;
  return std::ldexp(random.Bits(static_cast<uint32_t>(counter)), 1 - kRandomBits) - 1;
}

Parameters::Parameters(ParameterLayout layout, int64_t seed, const std::shared_ptr<Stream>& stream)
    : layout_(std::move(layout)), weights_(stream), gradients_(stream) {
  gradients_.Assign(std::vector<float>(layout_.size() + kTallies));
  weights_.Assign(InitialWeights(layout_, seed));
}

ParameterBlock Parameters::BlockOf(std::string_view name) const {
  const ParameterSpec* parameter = layout_.Find(name);
  if (parameter == nullptr) throw std::logic_error(std::string(name) + " was never declared");
  return parameter->block;
}

std::vector<NamedTensor> Parameters::Export(std::span<const float> flat) const {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, shape, block, bound, centre, given] : layout_.parameters()) {
    std::vector<float> values;
    for (int64_t row = 0; row < block.rows; ++row) {
      const auto own = flat.subspan(block.offset + row * block.stride, block.columns);
      values.insert(values.end(), own.begin(), own.end());
    }
    tensors.push_back({name, shape, std::move(values)});
  }
  return tensors;
}

void Parameters::Import(std::span<const NamedTensor> tensors) {
  std::vector<float> host(layout_.size());
  for (const auto& [name, shape, block, bound, centre, given] : layout_.parameters()) {
    const auto tensor = std::ranges::find(tensors, name, &NamedTensor::name);
    if (tensor == tensors.end() || tensor->shape != shape) {
      throw std::invalid_argument("the model has no " + name + " of the shape that its job needs");
    }
    for (int64_t row = 0; row < block.rows; ++row) {
      std::copy_n(tensor->values.begin() + row * block.columns, block.columns,
                  host.begin() + block.offset + row * block.stride);
    }
  }
  if (tensors.size() > layout_.parameters().size()) {
    const auto unknown = std::ranges::find_if(
        tensors, [&](const NamedTensor& tensor) { return layout_.Find(tensor.name) == nullptr; });
    throw std::invalid_argument("the model has more weights than its job" +
                                (unknown == tensors.end() ? "" : ", such as " + unknown->name));
  }
  weights_.Assign(host);
}

}  // namespace cleave
