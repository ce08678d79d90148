// The GPU's sampler on the simulated GPU.

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "sampler_service/gpu/gpu_builder.h"
#include "tests/engine/simulated/simulated_gpu.h"
#include "tests/engine/simulated/simulated_grid.h"

namespace cleave {
namespace {

// Like a radix sort, it looks only at the low bits of the keys, and spoils its input.
void SortIntoSpare(const PairSort& sort) {
  const uint64_t mask = (uint64_t{1} << sort.key_bits) - 1;
  std::vector<int64_t> order(sort.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return sort.input.keys[i] & mask; });
  for (int64_t place = 0; place < sort.count; ++place) {
    sort.spare.keys[place] = std::exchange(sort.input.keys[order[place]], ~uint32_t{0});
    sort.spare.values[place] = std::exchange(sort.input.values[order[place]], ~uint32_t{0});
  }
}

// The Grid of sampling_grid.h.
class SimulatedSamplingGrid : public SimulatedGrid {
 public:
  explicit SimulatedSamplingGrid(const std::shared_ptr<Stream>& stream)
      : SimulatedGrid(*stream), queue_(*stream) {}

  void ExclusiveScan(int64_t* values, int64_t count) {
    QueueOnSimulatedGpu(queue_,
                        [=] { std::exclusive_scan(values, values + count, values, int64_t{0}); });
  }

  PairSort::Pairs StableSortByKey(const PairSort& sort) {
    QueueOnSimulatedGpu(queue_, [=] { SortIntoSpare(sort); });
    return sort.spare;
  }

 private:
  Stream& queue_;
};

}  // namespace

std::unique_ptr<FragmentBuilder> MakeSimulatedBuilder(const GraphPart& graph,
                                                      const std::shared_ptr<Stream>& stream) {
  return std::make_unique<GpuBuilder<SimulatedSamplingGrid>>(graph, stream);
}

}  // namespace cleave
