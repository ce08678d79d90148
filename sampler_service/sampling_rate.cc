// Times a sampler on a small random graph.

#include <numeric>

#include "common/graph/stopwatch.h"
#include "sampler_service/builders.h"

namespace cleave {

double MeasureEdgesPerSecond(const Processor& processor) {
  constexpr int32_t kDegree = 16;
  constexpr int kFanout = 10;
  // Enough vertices to keep the device busy.
  constexpr int32_t kManyVertices = 1 << 16;
  constexpr int32_t kFewVertices = 1 << 11;
  const int32_t size = processor.capabilities().massively_parallel ? kManyVertices : kFewVertices;
  VertexTable vertices{std::vector<int32_t>(size),
                       std::vector<int32_t>(size),
                       {},
                       std::vector(size, Split::kNone),
                       std::vector(size, kDegree)};
  std::iota(vertices.rows.begin(), vertices.rows.end(), 0);
  const KeyedRandom random(0, Purpose::kNeighbors);
  const GraphPart graph(processor, vertices, {}, [&](const TakeTopology& take) {
    std::vector<int64_t> sources(int64_t{size} * kDegree);
    for (int64_t edge = 0; edge < std::ssize(sources); ++edge)
      sources[edge] = random.Below(size, edge);
    take({std::vector<int64_t>(size, kDegree), sources});
  });
  const std::shared_ptr<Stream> stream = MakeStream(processor);
  const auto builder = BuildersFor(processor.WithThreads(1))(graph, stream);
  Batch batch(stream, 1);
  Draft draft{&batch, vertices.rows};
  return int64_t{size} * kFanout * TimesPerSecond([&] {
           builder->Start({&draft, 1});
           builder->Sample(NeighborSampling(graph, SamplerNeeds(), kFanout), {});
           builder->NumberSources();
           builder->Transpose();
           builder->Finish();
         });
}

}  // namespace cleave
