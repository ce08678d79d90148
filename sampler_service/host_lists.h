#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/graph/batch.h"

namespace cleave {

// Lists a fragment's edges by source, on the host. `out_offsets` has one more entry than there are
// sources.
void TransposeLists(std::span<const int64_t> offsets, std::span<const int32_t> sources,
                    std::span<int64_t> out_offsets, int64_t* out_edges, int32_t* out_destinations);

// The same for a fragment that lies in the host's memory.
void TransposeOnHost(Fragment& fragment);

// A fragment's `offsets` and `sources`, arranged on the host whatever device they are for.
struct HostLists {
  void EndList() { offsets.push_back(std::ssize(sources)); }
  // Also lists the edges by source, so the fragment must have its count of sources already.
  void CopyTo(Fragment& fragment) const;

  std::vector<int64_t> offsets = {0};
  std::vector<int32_t> sources;
};

}  // namespace cleave
