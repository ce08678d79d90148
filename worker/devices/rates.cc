#include "worker/devices/rates.h"

#include <algorithm>
#include <vector>

#include "common/graph/stopwatch.h"

namespace cleave {
namespace {

// Enough to occupy the device, but little beside any memory budget.
int64_t TrialRows(const Processor& processor) {
  constexpr int kParallelRows = 1 << 16;
  constexpr int kRowsPerThread = 384;
  constexpr int kMostThreadedRows = 8192;
  return processor.capabilities().massively_parallel
             ? kParallelRows
             : std::min(kRowsPerThread * processor.threads, kMostThreadedRows);
}

}  // namespace

ComputeRates MeasureRates(Device& device) {
  constexpr int64_t kWidth = 256;
  constexpr int64_t kDegree = 8;
  const int64_t rows = TrialRows(device.processor());
  std::vector<int64_t> offsets(rows + 1);
  std::vector<int32_t> sources(rows * kDegree);
  for (int64_t row = 0; row <= rows; ++row) offsets[row] = row * kDegree;
  const KeyedRandom random(0, Purpose::kNeighbors);
  for (int64_t edge = 0; edge < std::ssize(sources); ++edge) {
    sources[edge] = static_cast<int32_t>(random.Below(rows, edge));
  }
  Fragment edges(device.stream());
  edges.offsets.Assign(offsets);
  edges.sources.Assign(sources);
  Array<float> buffer(device.stream());
  const Matrix all = Shape(buffer, 2 * rows, kWidth);
  const Matrix in = all.Rows(0, rows);
  const Matrix out = all.Rows(rows, rows);
  device.Run(Fill{1, in});

  const auto times_per_second = [&](const Operation& operation) {
    return TimesPerSecond([&] {
      device.Run(operation);
      device.stream()->Synchronize();
    });
  };
  return {2 * rows * kWidth * kWidth * times_per_second(MatMul{in, in.Rows(0, kWidth), out}),
          sizeof(float) * rows * kDegree * kWidth *
              times_per_second(Aggregate{Edges::Of(edges), {}, SourceRows::Of(in), out})};
}

}  // namespace cleave
