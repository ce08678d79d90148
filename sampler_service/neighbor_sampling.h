#pragma once

#include <cmath>
#include <cstdint>

#include "common/device/host_device.h"
#include "common/graph/batch.h"
#include "common/graph/limits.h"
#include "common/samplers/samplers.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/in_edges.h"

namespace cleave {

// One layer of plain neighbour sampling, with one fanout for all of a vertex's in-edges. It has the
// logic for a single destination or edge, except for the picks themselves, which a SamplerType
// makes. The CPU and GPU builders only decide how to loop over it. It is a plain value that can be
// a kernel's argument, and is valid for as long as the graph is. `row` is a destination's row.
class NeighborSampling {
 public:
  NeighborSampling(const GraphPart& graph, const SamplerNeeds& needs, int fanout)
      : rows_(graph.rows.data()),
        positive_degrees_(graph.positive_degrees.data()),
        positions_(graph.positions.data()),
        degrees_(graph.degrees.data()),
        sources_(graph.sources.view()),
        weights_(graph.columns[kEdgeColumnIndex<edge_column::Weight>].view()),
        places_(EdgeArrayReader::Of<edge_column::Place>(graph)),
        fanout_(fanout),
        loops_(needs.replaces_self_loops ? 1 : 0),
        has_weights_(needs.degree_normalized || (needs.rescales_sample && !takes_all())),
        has_ids_(needs.edge_ids) {}

  // Whether the fragment gets `weights`, and `edge_ids`.
  bool has_weights() const { return has_weights_; }
  bool has_ids() const { return has_ids_; }
  bool takes_all() const { return fanout_ == kAllNeighbors; }
  // How many of a destination's edges, the first ones, are added self-loops.
  CLEAVE_HOST_DEVICE int loops() const { return loops_; }
  CLEAVE_HOST_DEVICE const GraphPart::Row& Of(int32_t row) const { return rows_[row]; }

  // Without the added self-loop.
  CLEAVE_HOST_DEVICE int32_t SampleSize(int32_t row) const {
    if (fanout_ == kAllNeighbors) return rows_[row].degree;
    const int32_t choices =
        positive_degrees_ != nullptr ? positive_degrees_[row] : rows_[row].degree;
    return choices < fanout_ ? choices : fanout_;
  }

  // Only for a row that is not paged.
  CLEAVE_HOST_DEVICE Neighborhood NeighborsOf(int32_t row) const {
    const auto [first, degree, vertex] = rows_[row];
    const int64_t bytes = degree * kValueBytes;
    return {vertex, degree,
            reinterpret_cast<const int32_t*>(sources_.At(first * kValueBytes, bytes)),
            positive_degrees_ == nullptr
                ? nullptr
                : reinterpret_cast<const float*>(weights_.At(first * kValueBytes, bytes))};
  }

  // Whether the row's edges lie in a file. Sources and weights are equally wide, so both do or
  // neither does.
  bool IsPaged(int32_t row) const {
    return sources_.IsInFile(rows_[row].first_edge * kValueBytes, rows_[row].degree * kValueBytes);
  }

  // Reads a paged row's edges into the buffers, each of which has room for its degree.
  Neighborhood PageIn(int32_t row, int32_t* sources, float* weights) const {
    const auto [first, degree, vertex] = rows_[row];
    sources_.Read(first * kValueBytes, degree * kValueBytes, sources);
    if (positive_degrees_ != nullptr)
      weights_.Read(first * kValueBytes, degree * kValueBytes, weights);
    return {vertex, degree, sources, weights};
  }

  // The id of the edge at `index` in a row's Neighborhood. Only for a row that is not paged.
  CLEAVE_HOST_DEVICE int64_t IdOf(int32_t row, int64_t index) const {
    return EdgeId(rows_[row].vertex, static_cast<const int32_t*>(places_.At(rows_[row]))[index]);
  }
  // On the host, for any row: the Place of each of its edges.
  const int32_t* ReadPlaces(int32_t row, EdgeArrayReader::Page& page) const {
    return static_cast<const int32_t*>(places_.Read(rows_[row], page));
  }

  CLEAVE_HOST_DEVICE int32_t PositionOf(int32_t vertex) const {
    return positions_ != nullptr ? positions_[vertex] : vertex;
  }

  // An edge's weight is degree / sample size, so that the sample estimates the sum over every
  // neighbour. GCN divides that by the root of both ends' degrees, which count the added self-loop.
  CLEAVE_HOST_DEVICE float Weight(int32_t row, int32_t source) const {
    const int32_t vertex = rows_[row].vertex;
    if (degrees_ == nullptr) {
      return static_cast<float>(rows_[row].degree) / static_cast<float>(SampleSize(row));
    }
    const auto own_degree = static_cast<float>(degrees_[vertex] + 1);
    if (source == vertex) return 1 / own_degree;
    const float share = static_cast<float>(degrees_[vertex]) / static_cast<float>(SampleSize(row));
    return share / sqrtf(static_cast<float>(degrees_[source] + 1) * own_degree);
  }

 private:
  static constexpr int64_t kValueBytes = 4;  // Of a source, and of a weight.

  const GraphPart::Row* rows_;
  const int32_t* positive_degrees_;
  const int32_t* positions_;
  const int32_t* degrees_;
  TieredView sources_;
  TieredView weights_;
  EdgeArrayReader places_;
  int fanout_;
  int loops_;
  bool has_weights_;
  bool has_ids_;
};

}  // namespace cleave
