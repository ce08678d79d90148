#pragma once

// Turns a dataset's directed multigraph into the simple graph (see Adjacency) that partitioners
// need, much as PyG's to_undirected and remove_self_loops would.

#include <memory>
#include <span>

#include "partition/adjacency.h"

namespace cleave {

// Returns `in_edges` itself if that is simple already and no weights are involved. Its own weights
// are ignored.
//
// `in_edge_weights` is empty, or has for each vertex the weight of each of its in-edges. The edge
// between u and v then weighs 1, plus v's entry if u -> v exists, plus u's entry if v -> u exists.
std::shared_ptr<const Adjacency> Simplify(const std::shared_ptr<const Adjacency>& in_edges,
                                          const Effort& effort,
                                          std::span<const int32_t> in_edge_weights = {});

}  // namespace cleave
