#include "worker/optimizer.h"

#include <variant>

namespace cleave {
namespace {

template <typename Type>
class ElementwiseOptimizer final : public Optimizer {
 public:
  ElementwiseOptimizer(const OptimizerOptions& options, int64_t weights, Device& device)
      : options_(options), device_(device), buffer_(device.stream()) {
    // The state is cleared as many short rows, since threads share out a Fill by rows.
    constexpr int64_t kClearedRow = 1024;
    const int64_t states = std::ssize(Type::kStates);
    const int64_t rows = (states * weights + kClearedRow - 1) / kClearedRow;
    device.Run(Fill{0, Shape(buffer_, rows, kClearedRow)});
    state_ = {buffer_.data(), states, weights, weights};
  }

  void Step(int64_t step, const float* gradients, float* weights) override {
    device_.Run(
        DenseUpdate<Type>{Type::RuleFor(options_.At(step), step), state_, gradients, weights});
  }

  std::vector<std::string_view> state_names() const override { return StateNames(Type{}); }

  std::vector<float> ReadState(int state, int64_t first, int64_t count) const override {
    return buffer_.ToHost(state * state_.stride + first, count);
  }

  void WriteState(int state, std::span<const float> values) override {
    device_.stream()->CopyIn(state_[state], values.data(), values.size_bytes());
  }

 private:
  const OptimizerOptions options_;
  Device& device_;
  Array<float> buffer_;
  Matrix state_;  // A row for each state tensor.
};

}  // namespace

std::unique_ptr<Optimizer> MakeOptimizer(const OptimizerOptions& options, int64_t weights,
                                         Device& device) {
  return std::visit(
      [&]<typename Type>(Type /*type*/) -> std::unique_ptr<Optimizer> {
        return std::make_unique<ElementwiseOptimizer<Type>>(options, weights, device);
      },
      options.type);
}

void SparseStep(const OptimizerOptions& options, int64_t step, const SparseGradient& gradient,
                Matrix table, float* state, Device& device) {
  const int64_t width = gradient.values.columns;
  std::visit(
      [&]<typename Type>(Type /*type*/) {
        const Matrix states{state, std::ssize(Type::kStates), width, width};
        device.Run(
            SparseUpdate<Type>{Type::RuleFor(options.At(step), step), states, gradient, table});
      },
      options.type);
}

}  // namespace cleave
