#include "sampler_service/cuda/cuda_sampling_grid.cuh"
#include "sampler_service/gpu/gpu_builder.h"

namespace cleave {

std::unique_ptr<FragmentBuilder> MakeCudaBuilder(const GraphPart& graph,
                                                 const std::shared_ptr<Stream>& stream) {
  return std::make_unique<GpuBuilder<CudaSamplingGrid>>(graph, stream);
}

}  // namespace cleave
