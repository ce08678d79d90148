#pragma once

// Regroups a fragment's edges into the lists of a relational model, which Fragment describes.
//
// Call each sampled edge an entry, and add one more for each destination, its root. An entry
// belongs to a run: an edge to that of its type, and a root to that of its vertex type. The grouped
// fragment is the entries in a stable sort by run. With two edge types and one vertex type:
//
//   sampled   a: b (type 0), c (type 1), d (type 1)     b: c (type 0)
//   grouped   run 0: [b] for a, [c] for b     run 1: [c, d] for a     run 2: [a] for a, [b] for b
//
// The logic for one entry is here. A builder decides only how to sort.

#include <cstdint>

#include "common/device/host_device.h"
#include "common/graph/lower_bound.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/sampled_edges.h"

namespace cleave {

struct RelationOptions {
  CLEAVE_HOST_DEVICE int32_t runs() const { return edge_types + vertex_types; }

  int32_t edge_types;
  int32_t vertex_types;
  const int32_t* vertex_type_starts;  // GraphTypes::starts, on the device.
  bool with_edge_ids;
};

// Entries are numbered with the edges first, and then the roots by destination. All pointers are to
// the device's memory.
struct RelationGrouping {
  CLEAVE_HOST_DEVICE bool IsRoot(int64_t entry) const { return entry >= edges; }

  CLEAVE_HOST_DEVICE int32_t RunOf(int64_t entry) const {
    if (!IsRoot(entry)) return sampled.types[entry];
    const int32_t vertex = rows[frontier[entry - edges]].vertex;
    const int64_t next_type =
        LowerBound(options.vertex_type_starts, 0, options.vertex_types, vertex + 1);
    return options.edge_types + static_cast<int32_t>(next_type) - 1;
  }

  // A destination's edges of one type were sampled one after another.
  CLEAVE_HOST_DEVICE bool StartsList(int64_t entry, int64_t destination) const {
    return IsRoot(entry) || entry == offsets[destination] ||
           sampled.types[entry] != sampled.types[entry - 1];
  }

  // Writes an entry at its place in the sorted order. A destination is its own source number.
  CLEAVE_HOST_DEVICE void Write(int64_t entry, int64_t place) const {
    const bool root = IsRoot(entry);
    grouped.sources[place] = root ? static_cast<int32_t>(entry - edges) : sampled.sources[entry];
    if (grouped.weights != nullptr) grouped.weights[place] = root ? 1 : sampled.weights[entry];
    if (grouped.ids != nullptr) grouped.ids[place] = root ? int64_t{kNoEdgeId} : sampled.ids[entry];
  }

  RelationOptions options;
  const GraphPart::Row* rows;
  const int32_t* frontier;  // It starts with the destinations' rows.
  const int64_t* offsets;   // Of the sampled edges, by destination.
  int64_t edges;
  SampledEdges sampled;  // A copy, since the fragment's own arrays become `grouped`.
  SampledEdges grouped;
};

}  // namespace cleave
