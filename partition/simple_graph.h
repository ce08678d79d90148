#pragma once

#include <memory>
#include <span>

#include "partition/adjacency.h"

namespace cleave {

// The simple graph of these in-edges, which may be that very object. Their weights are ignored.
// With `worth`, an edge weighs 1 more than the worth of each end that it leads into.
std::shared_ptr<const Adjacency> Simplify(const std::shared_ptr<const Adjacency>& in_edges,
                                          const Effort& effort,
                                          std::span<const int32_t> worth = {});

}  // namespace cleave
