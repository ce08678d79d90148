#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "common/device/array.h"
#include "common/graph/keyed_random.h"
#include "common/model/named_tensor.h"
#include "common/model/parameter_layout.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// The values of a ParameterLayout on a device: every weight in one flat array and every gradient in
// another, so that a step needs one all-reduce and one optimiser kernel. The arrays never move, so
// views of them last as long as this does.
class Parameters {
 public:
  // The weights start random, by `seed` and their order in the layout, and the gradients zero.
  Parameters(ParameterLayout layout, int64_t seed, const std::shared_ptr<Stream>& stream);

  // Throws std::logic_error if the layout has no parameter of that name.
  ParameterBlock BlockOf(std::string_view name) const;
  Matrix Weights(ParameterBlock block) { return View(weights_, block); }
  Matrix Gradient(ParameterBlock block) { return View(gradients_, block); }
  // The caller may assign it other values, but not resize it.
  Array<float>& weights() { return weights_; }

  // How many of those come before the buffers.
  int64_t trained_size() const { return layout_.trained_size(); }

  // The tallies are floats behind the gradients, which the same all-reduce sums over the workers:
  // the step's loss, the squared norm of the gradients that stay with one worker, and the workers'
  // votes for a checkpoint or a suspension.
  enum Tally { kLoss, kSquaredNorm, kVotes, kTallies };
  Array<float>& gradients_and_tallies() { return gradients_; }
  Matrix Tallies() { return Gradient({layout_.size(), 1, kTallies, kTallies}); }
  Matrix Loss() { return Tallies().Columns(kLoss, 1); }
  Matrix SquaredNorm() { return Tallies().Columns(kSquaredNorm, 1); }
  Matrix Votes() { return Tallies().Columns(kVotes, 1); }
  // All that a step adds to, and so must clear first.
  Matrix GradientsAndLoss() {
    return Gradient({0, 1, layout_.size() + kVotes, layout_.size() + kVotes});
  }

  // Cuts a host copy of the weights, or of their gradients, into a state_dict.
  std::vector<NamedTensor> Export(std::span<const float> flat) const;
  // Sets the weights. Throws std::invalid_argument unless the names and shapes are Export's.
  void Import(std::span<const NamedTensor> tensors);

 private:
  static Matrix View(Array<float>& flat, ParameterBlock block) {
    return {flat.data() + block.offset, block.rows, block.columns, block.stride};
  }

  const ParameterLayout layout_;
  Array<float> weights_;
  Array<float> gradients_;
};

// Uniform in [-1, 1), for initial weights.
double SignedUniform(KeyedRandom random, int64_t counter);

}  // namespace cleave
