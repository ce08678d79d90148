#include "sampler_service/graph_part.h"

#include <numeric>
#include <span>

namespace cleave {
namespace {

std::vector<int64_t> PartStarts(const VertexTable& vertices, int parts) {
  std::vector<int64_t> starts(parts + 1);
  for (const int32_t owner : vertices.owners) ++starts[owner + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

}  // namespace

GraphPart::GraphPart(const std::shared_ptr<Memory>& memory, const VertexTable& vertices,
                     const Topology& topology, int own_part, int parts, ModelType model)
    : part(own_part),
      part_starts(PartStarts(vertices, parts)),
      offsets(memory),
      neighbors(memory),
      vertex_ids(memory),
      degrees(memory) {
  std::vector<int64_t> positions(vertices.size());
  std::vector<std::span<const int64_t>> in_edges(end_position() - first_position());
  const int64_t* next_offset = topology.offsets.data();
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    const int32_t row = vertices.rows[vertex];
    const bool owned = vertices.owners[vertex] == part;
    positions[vertex] = part_starts[vertices.owners[vertex]] + row;
    if (vertices.splits[vertex] == Split::kTrain) training.push_back({vertex, owned ? row : -1});
    if (!owned) continue;
    if (vertices.splits[vertex] == Split::kValidation) validation_rows.push_back(row);
    in_edges[row] =
        std::span(topology.sources).subspan(next_offset[0], next_offset[1] - next_offset[0]);
    ++next_offset;
  }

  const std::vector<int64_t> ids = vertices.VerticesOf(part);
  std::vector<int64_t> host_offsets = {0};
  std::vector<int64_t> host_neighbors;
  host_neighbors.reserve(topology.sources.size());
  for (size_t row = 0; row < ids.size(); ++row) {
    for (const int64_t source : in_edges[row]) {
      if (source != ids[row] || !ReplacesLoops(model)) host_neighbors.push_back(positions[source]);
    }
    host_offsets.push_back(std::ssize(host_neighbors));
  }
  offsets.Assign(host_offsets);
  neighbors.Assign(host_neighbors);
  vertex_ids.Assign(ids);

  if (!WeighsByDegree(model)) return;
  std::vector<int64_t> host_degrees(vertices.size());
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    host_degrees[positions[vertex]] = vertices.degrees[vertex];
  }
  degrees.Assign(host_degrees);
}

}  // namespace cleave
