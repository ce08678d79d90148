#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cleave {

// A matrix within the flat array of a model's weights, and within that of their gradients.
struct ParameterBlock {
  ParameterBlock Rows(int64_t first, int64_t count) const {
    return {offset + first * stride, count, columns, stride};
  }
  ParameterBlock Columns(int64_t first, int64_t count) const {
    return {offset + first, rows, count, stride};
  }

  int64_t offset = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
};

// One entry of the model's state_dict.
struct ParameterSpec {
  std::string name;  // PyG's, such as "convs.0.lin_l.weight".
  std::vector<int64_t> shape;
  ParameterBlock block;
  // It starts uniform in [centre - bound, centre + bound).
  double bound = 0;
  double centre = 0;
  std::vector<float> given = {};  // If not empty, it starts with these values instead.
};

// The names, shapes and places of a model's dense parameters. It holds no values, so the client and
// the coordinator use it to check a model's file, and a worker to lay out its arrays.
//
// The order of calls is part of what is stored: that of Allocate fixes the arrays in a checkpoint,
// and that of Declare fixes the initial weights of a seed.
class ParameterLayout {
 public:
  // In floats. cuBLAS picks faster kernels for aligned matrices. The padding stays zero.
  static constexpr int64_t kAlignment = 16;

  // Reserves a matrix. Several parameters may share one, so that a single GEMM serves them all.
  ParameterBlock Allocate(int64_t rows, int64_t columns);
  void Declare(ParameterSpec parameter);
  // Both of those, for the weight of a torch.nn.Linear, and for its `prefix`weight and bias.
  void DeclareMatrix(const std::string& name, int64_t from, int64_t to);
  void DeclareLinear(const std::string& prefix, int64_t from, int64_t to);
  // What is allocated from here on is a buffer, in PyTorch's sense: it is saved with the weights,
  // and no optimiser changes it.
  void EndTrained() { trained_size_ = size_; }

  // Of the flat array, in floats, with padding.
  int64_t size() const { return size_; }
  // Of the part before the buffers.
  int64_t trained_size() const { return trained_size_.value_or(size_); }
  const std::vector<ParameterSpec>& parameters() const { return parameters_; }
  // Null if there is none of that name.
  const ParameterSpec* Find(std::string_view name) const;

 private:
  int64_t size_ = 0;
  std::optional<int64_t> trained_size_;
  std::vector<ParameterSpec> parameters_;
};

// PyG's two ranges of initial weights, for ParameterSpec::bound: its `glorot`, and
// torch.nn.Linear's.
double GlorotBound(int64_t rows, int64_t columns);
double LinearBound(int64_t in_width);

// How the names of a layer's parameters begin, as in PyG's BasicGNN.
inline std::string ConvPrefix(int layer) { return "convs." + std::to_string(layer) + "."; }

}  // namespace cleave
