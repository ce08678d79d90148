#include "sampler_service/timed/time_order.h"

#include <algorithm>
#include <tuple>

namespace cleave {
namespace {

// Collects whole vertices' edges, and hands them over as chunks.
class ChunkWriter {
 public:
  explicit ChunkWriter(const TakeTopology& take) : take_(take) {}

  void AddVertex(std::span<const TypedEdge> edges) {
    constexpr size_t kChunkSize = 1 << 16;
    counts_.push_back(std::ssize(edges));
    edges_.insert(edges_.end(), edges.begin(), edges.end());
    if (counts_.size() + edges_.size() >= kChunkSize) Flush();
  }

  void Flush() {
    const auto sources = Column<int64_t>(&TypedEdge::source);
    const auto weights = Column<float>(&TypedEdge::weight);
    const auto types = Column<int32_t>(&TypedEdge::type);
    const auto times = Column<int64_t>(&TypedEdge::time);
    const auto splits = Column<Split>(&TypedEdge::split);
    const auto places = Column<int32_t>(&TypedEdge::place);
    TopologyChunk chunk{counts_, sources};
    chunk.columns.Set<edge_column::Weight>(weights);
    chunk.columns.Set<edge_column::Type>(types);
    chunk.columns.Set<edge_column::Time>(times);
    chunk.columns.Set<edge_column::StoredSplit>(splits);
    chunk.columns.Set<edge_column::Place>(places);
    take_(chunk);
    counts_.clear();
    edges_.clear();
  }

 private:
  template <typename Value>
  std::vector<Value> Column(auto member) const {
    std::vector<Value> values(edges_.size());
    std::ranges::transform(edges_, values.begin(), std::identity(), member);
    return values;
  }

  const TakeTopology& take_;
  std::vector<int64_t> counts_;
  std::vector<TypedEdge> edges_;
};

void KeepVisibleInOrder(std::span<const int64_t> vertex_times, const EdgeSplit* split,
                        std::vector<TypedEdge>& edges) {
  if (split != nullptr) {
    std::erase_if(edges, [&](const TypedEdge& edge) { return !split->CarriesMessages(edge); });
  }
  for (TypedEdge& edge : edges) {
    if (!vertex_times.empty()) edge.time = std::max(edge.time, vertex_times[edge.source]);
  }
  std::ranges::sort(edges, {}, [](const TypedEdge& edge) {
    return std::tie(edge.type, edge.time, edge.source, edge.place);
  });
}

}  // namespace

void ReadInTimeOrder(const ScanPartEdges& scan, const VertexTable& vertices, int part,
                     std::span<const int64_t> vertex_times, const EdgeSplit* split,
                     const TakeTopology& take) {
  std::vector<TypedEdge> held_out;
  if (split != nullptr && split->shares_history()) {
    scan(/*held_out=*/true, [&](const TypedEdge& edge) { held_out.push_back(edge); });
  }
  ChunkWriter writer(take);
  auto next_held_out = held_out.begin();
  std::vector<TypedEdge> edges;  // Of `vertex`.
  int32_t vertex = 0;
  const auto finish_before = [&](int64_t end) {
    for (; vertex < end; ++vertex) {
      if (vertices.owners[vertex] != part) continue;
      const auto others = static_cast<int32_t>(edges.size());
      for (; next_held_out != held_out.end() && next_held_out->destination == vertex;
           ++next_held_out) {
        edges.emplace_back(*next_held_out).place += others;
      }
      KeepVisibleInOrder(vertex_times, split, edges);
      writer.AddVertex(edges);
      edges.clear();
    }
  };
  scan(/*held_out=*/false, [&](const TypedEdge& edge) {
    finish_before(edge.destination);
    edges.push_back(edge);
  });
  finish_before(vertices.size());
  writer.Flush();
}

}  // namespace cleave
