#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace cleave {

// Where each vertex lives. Both arrays are indexed by stable id.
struct Layout {
  std::vector<int32_t> owners;
  std::vector<int32_t> rows;  // The vertex's rank, by stable id, within its part.
};

// Both partitioners are deterministic and thread-safe, and take `parts` of at least 1. A part may
// be empty.

// Draws each vertex's owner from its stable id alone.
Layout HashPartition(int64_t vertex_count, int parts);

// Cuts few edges and gives the parts about as many vertices each. The edges into vertex v come from
// sources[offsets[v]] up to sources[offsets[v + 1]]; their direction, repeats and loops do not
// matter. INVALID_ARGUMENT refuses a graph too large for METIS's 32-bit indices.
absl::StatusOr<Layout> MetisPartition(std::span<const int64_t> offsets,
                                      std::span<const int64_t> sources, int parts);

}  // namespace cleave
