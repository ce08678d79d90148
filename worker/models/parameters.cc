#include "worker/models/parameters.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "common/graph/keyed_random.h"

namespace cleave {

Parameters::Parameters(const std::shared_ptr<Stream>& stream)
    : weights_(stream), gradients_(stream) {}

Parameters::Block Parameters::Add(int64_t rows, int64_t columns) {
  // cuBLAS picks faster kernels for aligned matrices. The padding stays zero.
  constexpr int64_t kAlignment = 16;
  const Block block{size_, rows, columns, columns};
  size_ += (rows * columns + kAlignment - 1) / kAlignment * kAlignment;
  return block;
}

void Parameters::Name(Block block, std::string name, std::vector<int64_t> shape, double bound,
                      double centre) {
  named_.push_back({block, std::move(name), std::move(shape), bound, centre});
}

void Parameters::Initialize(int64_t seed) {
  std::vector<float> host(size_ + kTallies);
  gradients_.Assign(host);
  host.resize(size_);
  for (int64_t tensor = 0; tensor < std::ssize(named_); ++tensor) {
    const Block& block = named_[tensor].block;
    for (int64_t row = 0; row < block.rows; ++row) {
      const KeyedRandom random = KeyedRandom(seed, Purpose::kInitialWeights).With(tensor).With(row);
      for (int64_t column = 0; column < block.columns; ++column) {
        const double unit = std::ldexp(random.Bits(static_cast<uint32_t>(column)), -31) - 1;
        host[block.offset + row * block.stride + column] =
            static_cast<float>(named_[tensor].centre + unit * named_[tensor].bound);
      }
    }
  }
  weights_.Assign(host);
}

std::vector<NamedTensor> Parameters::Export(std::span<const float> flat) const {
  std::vector<NamedTensor> tensors;
  for (const Named& named : named_) {
    std::vector<float> values;
    for (int64_t row = 0; row < named.block.rows; ++row) {
      const auto part =
          flat.subspan(named.block.offset + row * named.block.stride, named.block.columns);
      values.insert(values.end(), part.begin(), part.end());
    }
    tensors.push_back({named.name, named.shape, std::move(values)});
  }
  return tensors;
}

void Parameters::Import(std::span<const NamedTensor> tensors) {
  std::vector<float> host(size_);
  for (const auto& [block, name, shape, bound, centre] : named_) {
    const auto tensor = std::ranges::find(tensors, name, &NamedTensor::name);
    if (tensor == tensors.end() || tensor->shape != shape) {
      throw std::invalid_argument("the model has no " + name + " of the shape that its job needs");
    }
    for (int64_t row = 0; row < block.rows; ++row) {
      std::copy_n(&tensor->values[row * block.columns], block.columns,
                  &host[block.offset + row * block.stride]);
    }
  }
  if (tensors.size() > named_.size())
    throw std::invalid_argument("the model has more weights than its job");
  weights_.Assign(host);
}

}  // namespace cleave
