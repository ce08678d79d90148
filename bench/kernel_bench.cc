// The CPU's kernels on one thread, at the shapes of the reference job's first two layers. The
// GEMMs run beside libtorch's.

#include <ATen/Parallel.h>
#include <benchmark/benchmark.h>

#include <deque>
#include <random>
#include <vector>

#include "worker/devices/tensor_view.h"
#include "worker/kernels/cpu_kernels.h"
#include "worker/kernels/simd_bf16.h"

namespace cleave {
namespace {

constexpr int64_t kHidden = 256;

// One layer of GraphSAGE on random edges. The arguments are its destinations, fanout and input
// width.
class Layer {
 public:
  explicit Layer(const benchmark::State& state)
      : rows(state.range(0)), fanout(state.range(1)), width(state.range(2)) {
    for (int64_t row = 0; row <= rows; ++row) offsets_.push_back(row * fanout);
    for (int64_t edge = 0; edge < rows * fanout; ++edge) sources_.push_back(random_() % in.rows);
  }

  Operation Sum() const {
    return Aggregate{
        {offsets_.data(), sources_.data(), nullptr, nullptr, nullptr, std::ssize(sources_)},
        {},
        SourceRows::Of(in),
        sums.Columns(0, width)};
  }
  Operation Root() const {
    return GatherRows{SourceRows::Of(in), nullptr, 0, sums.Columns(width, width)};
  }
  Operation Linear() const { return MatMul{sums, Transposed(weights), out}; }
  Operation Activation() const {
    return Activate{weights.data, Dropout::Of(0.5), {}, offsets_.data(), out};
  }
  void Run(const std::vector<Operation>& operations, bool in_bf16 = false) {
    RunOnCpu(operations, 1, scratch_, in_bf16);
  }

  void CountOperations(benchmark::State& state) const {
    state.counters["FLOP"] = {4.0 * rows * width * kHidden,
                              benchmark::Counter::kIsIterationInvariantRate};
  }

 private:
  Matrix Random(int64_t count, int64_t columns) {
    const Matrix matrix = Shape(arrays_.emplace_back(MakeStream({})), count, columns);
    for (float& value : std::span(matrix.data, count * columns))
      value = random_() % 2000 / 1e3F - 1;
    return matrix;
  }

  std::minstd_rand random_{std::random_device()()};
  std::deque<Array<float>> arrays_;
  Array<float> scratch_{MakeStream({})};
  std::vector<int64_t> offsets_;
  std::vector<int32_t> sources_;

 public:
  const int64_t rows, fanout, width;
  const Matrix in = Random(rows * fanout, width);
  const Matrix sums = Random(rows, 2 * width);
  const Matrix weights = Random(kHidden, 2 * width);
  const Matrix out = Random(rows, kHidden);
};

void Aggregation(benchmark::State& state) {
  Layer layer(state);
  while (state.KeepRunning()) layer.Run({layer.Sum()});
  state.SetBytesProcessed(state.iterations() * layer.rows * layer.fanout * layer.width * 4);
}

void Gemm(benchmark::State& state) {
  Layer layer(state);
  while (state.KeepRunning()) layer.Run({layer.Linear()});
  layer.CountOperations(state);
}

void GemmInBf16(benchmark::State& state) {
  if (!HasFastBf16()) return state.SkipWithMessage("this CPU has no fast bfloat16");
  Layer layer(state);
  while (state.KeepRunning()) layer.Run({layer.Linear()}, /*in_bf16=*/true);
  layer.CountOperations(state);
}

void GemmByLibtorch(benchmark::State& state) {
  const Layer layer(state);
  at::set_num_threads(1);
  while (state.KeepRunning()) {
    TensorView(layer.out, at::kCPU)
        .addmm_(TensorView(layer.sums, at::kCPU), TensorView(layer.weights, at::kCPU).t(), 0);
  }
  layer.CountOperations(state);
}

void WeightGradient(benchmark::State& state) {
  Layer layer(state);
  while (state.KeepRunning()) layer.Run({SumOuterProducts{layer.out, layer.sums, layer.weights}});
  layer.CountOperations(state);
}

// After ReLU and dropout, which leave a quarter of the gradient.
void SparseWeightGradient(benchmark::State& state) {
  Layer layer(state);
  layer.Run({layer.Linear(), layer.Activation()});
  while (state.KeepRunning()) layer.Run({SumOuterProducts{layer.out, layer.sums, layer.weights}});
  layer.CountOperations(state);
}

void WeightGradientByLibtorch(benchmark::State& state) {
  const Layer layer(state);
  at::set_num_threads(1);
  while (state.KeepRunning()) {
    TensorView(layer.weights, at::kCPU)
        .addmm_(TensorView(layer.out, at::kCPU).t(), TensorView(layer.sums, at::kCPU));
  }
  layer.CountOperations(state);
}

void ForwardFused(benchmark::State& state) {
  Layer layer(state);
  while (state.KeepRunning())
    layer.Run({layer.Sum(), layer.Root(), layer.Linear(), layer.Activation()});
  layer.CountOperations(state);
}

void ForwardUnfused(benchmark::State& state) {
  Layer layer(state);
  while (state.KeepRunning()) {
    for (const Operation& operation :
         {layer.Sum(), layer.Root(), layer.Linear(), layer.Activation()})
      layer.Run({operation});
  }
  layer.CountOperations(state);
}

void Shapes(benchmark::Benchmark* run) {
  run->Args({100'000, 5, 100})->Args({14'000, 10, kHidden})->Unit(benchmark::kMillisecond);
}

BENCHMARK(Aggregation)->Apply(Shapes);
BENCHMARK(Gemm)->Apply(Shapes);
BENCHMARK(GemmInBf16)->Apply(Shapes);
BENCHMARK(GemmByLibtorch)->Apply(Shapes);
BENCHMARK(WeightGradient)->Apply(Shapes);
BENCHMARK(SparseWeightGradient)->Apply(Shapes);
BENCHMARK(WeightGradientByLibtorch)->Apply(Shapes);
BENCHMARK(ForwardFused)->Apply(Shapes);
BENCHMARK(ForwardUnfused)->Apply(Shapes);

}  // namespace
}  // namespace cleave
