#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/device/array.h"
#include "common/device/tiered_bytes.h"
#include "common/graph/edge_columns.h"
#include "common/graph/edge_split.h"
#include "common/graph/vertex_table.h"
#include "common/model/sampler_needs.h"

namespace cleave {

// Which part of a graph to load, and what to keep of it.
struct PartOptions {
  // Edge ids are made from a column too.
  EdgeColumnSet HeldColumns() const { return columns.With<edge_column::Place>(needs.edge_ids); }

  int part = 0;
  int parts = 1;
  SamplerNeeds needs = {};
  // Weights must come with the edges. Any other column that does not is filled with its kAbsent.
  EdgeColumnSet columns = {};
  int64_t self_loops = 0;    // In the whole graph. They need space, and `degrees` leaves them out.
  DeviceBudget budget = {};  // For the edges and their columns.
  // In layer-wise inference, a chunk has at most this many vertices and edges together, or else a
  // single vertex. 0 if the job has no chunks.
  int64_t chunk_size = 0;
  // If not null, edges that carry no messages under it are left out, and `degrees` must not count
  // them. It is used only while loading.
  const EdgeSplit* split = nullptr;
};

// The in-edges of the vertices that one part owns, in CSC form, on its sampler's device as far as
// the budget allows. Immutable once built, so any number of threads may read it.
//
// A vertex has three numbers: its stable id, its row within its owner's part, and its position,
// which is that part's start plus the row. Sorting positions thus groups vertices by owner.
// Neighbours stay in the store's order, which no layout changes, so that the same random numbers
// pick the same edges under any layout.
struct GraphPart {
  // `read` hands over the in-edges of the part's vertices. Throws std::runtime_error if they do not
  // match `vertices`.
  GraphPart(const Processor& processor, const VertexTable& vertices, const PartOptions& options,
            const std::function<void(const TakeTopology&)>& read);

  int32_t first_position() const { return part_starts[part]; }
  int32_t end_position() const { return part_starts[part + 1]; }
  int32_t position_count() const { return part_starts.back(); }
  int parts() const { return static_cast<int>(part_starts.size()) - 1; }

  // These two take a stable id, and run on the host.
  int32_t PositionOf(int32_t vertex) const {
    const int32_t* known = host_positions.empty() ? positions.data() : host_positions.data();
    return known != nullptr ? known[vertex] : vertex;
  }
  // -1 if another part owns it.
  int32_t RowOf(int32_t vertex) const {
    const int32_t position = PositionOf(vertex);
    return position >= first_position() && position < end_position() ? position - first_position()
                                                                     : -1;
  }
  // Takes ascending positions, and gives each part's rows among them.
  std::vector<std::vector<int32_t>> GroupByOwner(std::span<const int32_t> sorted) const;

  int part;
  std::vector<int32_t> part_starts;  // Each part's first position, and then the count of all.

  // One struct, so that sampling a vertex misses the cache once for all three.
  struct Row {
    int64_t first_edge;
    int32_t degree;
    int32_t vertex;  // The stable id.
  };
  Array<Row> rows;
  // By row, how many in-edges weigh more than 0. Empty unless weights are held.
  Array<int32_t> positive_degrees;
  Array<int32_t> positions;             // By stable id. Empty if every position is the stable id.
  std::vector<int32_t> host_positions;  // The same, where the device's memory is not the host's.
  Array<int32_t> degrees;               // By stable id. Empty unless the model normalizes by them.
  Array<float> weighted_degrees;        // Likewise, if it uses edge weights too.

  // By edge, the stable id of its source as an int32. The device holds the first edges of this and
  // of each column. A vertex is sampled for about as often as it has edges, so no other choice of
  // edges would serve better.
  TieredBytes sources;
  // By kEdgeColumnIndex, and then by edge. A column that is not held has size 0.
  std::vector<TieredBytes> columns;

  struct Target {
    int32_t vertex;
    int32_t row;  // -1 if another part owns it.
  };
  std::vector<Target> training;  // The training vertices of the whole graph.
  std::vector<int32_t> validation_rows;
  // The stable id at which each chunk begins, and then the count of vertices. The same in all
  // parts, and empty if the job has no chunks.
  std::vector<int32_t> chunk_bounds;
};

}  // namespace cleave
