#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/graph_types.h"

namespace cleave {

// Lists a fragment's edges by source, on the host. `out_offsets` has one more entry than there are
// sources.
void TransposeLists(std::span<const int64_t> offsets, std::span<const int32_t> sources,
                    std::span<int64_t> out_offsets, int64_t* out_edges, int32_t* out_destinations);

// Edges that are arranged on the host, whatever device they are for.
struct HostLists {
  void EndList() { offsets.push_back(std::ssize(sources)); }
  // The fragment must have its count of sources.
  void CopyTo(Fragment& fragment, bool also_by_source) const;

  std::vector<int64_t> offsets = {0};
  std::vector<int32_t> sources;
};

// Gives a fragment with `edge_types` the lists of a relational model. `vertices` starts with its
// destinations' stable ids.
void GroupByRelation(const GraphTypes& types, std::span<const int64_t> vertices,
                     bool also_by_source, Fragment& fragment);

}  // namespace cleave
