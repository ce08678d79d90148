#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/device/array.h"
#include "common/model/named_tensor.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// Every weight of a model in one array and every gradient in another, so that a step needs one
// all-reduce and one optimiser kernel. Layers Add and Name their weights; then comes Initialize.
class Parameters {
 public:
  // A matrix within those arrays.
  struct Block {
    Block Rows(int64_t first, int64_t count) const {
      return {offset + first * stride, count, columns, stride};
    }
    Block Columns(int64_t first, int64_t count) const {
      return {offset + first, rows, count, stride};
    }

    int64_t offset = 0;
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t stride = 0;
  };

  explicit Parameters(const std::shared_ptr<Stream>& stream);

  Block Add(int64_t rows, int64_t columns);
  // Exports a block, or a part of one, and has it start uniform within `bound` of `centre`.
  void Name(Block block, std::string name, std::vector<int64_t> shape, double bound,
            double centre = 0);
  void Initialize(int64_t seed);

  Matrix Weights(Block block) { return View(weights_, block); }
  Matrix Gradient(Block block) { return View(gradients_, block); }
  Array<float>& weights() { return weights_; }
  // The gradient of each weight, and then the tallies that are summed over workers with them.
  Array<float>& gradients_and_tallies() { return gradients_; }
  static constexpr int64_t kTallies = 2;
  Matrix Tallies() { return Gradient({size_, 1, kTallies, kTallies}); }
  Matrix GradientsAndLoss() { return Gradient({0, 1, size_ + 1, size_ + 1}); }
  Matrix Loss() { return Tallies().Columns(0, 1); }
  Matrix Votes() { return Tallies().Columns(1, 1); }

  // Cuts a host copy of the weights, or of their gradients, into PyG's tensors.
  std::vector<NamedTensor> Export(std::span<const float> flat) const;
  // Sets the weights. Throws std::invalid_argument unless the names and shapes are Export's.
  void Import(std::span<const NamedTensor> tensors);

 private:
  struct Named {
    Block block;
    std::string name;
    std::vector<int64_t> shape;
    double bound;
    double centre;
  };

  static Matrix View(Array<float>& flat, Block block) {
    return {flat.data() + block.offset, block.rows, block.columns, block.stride};
  }

  int64_t size_ = 0;
  std::vector<Named> named_;
  Array<float> weights_;
  Array<float> gradients_;
};

}  // namespace cleave
