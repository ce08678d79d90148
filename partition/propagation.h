#pragma once

// The parallel, deterministic label propagation that clustering, refinement and Spinner share.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/graph/parallel.h"
#include "partition/adjacency.h"
#include "partition/tally.h"

namespace cleave {

// Runs one round over all vertices, a block of consecutive vertices at a time.
//
// First, threads call `propose(vertex, lists, tally)` for each vertex of the block, with a Reader
// and a Tally of their own. It must change nothing that another vertex's proposal reads, and
// returns a new label, or a negative number to stay. Then one thread calls `commit(vertex,
// proposal)` in vertex order, which may decline. So the outcome does not depend on the number of
// threads.
//
// Returns how many commits returned true.
template <typename Propose, typename Commit>
int64_t Propagate(const Adjacency& graph, const Effort& effort, const Propose& propose,
                  const Commit& commit) {
  constexpr int kBlocks = 32;
  constexpr int kLargestBlock = 1 << 15;
  constexpr int64_t kVerticesPerTask = 256;
  // Vertices of one block do not see each other's moves.
  const int64_t block = std::clamp(graph.size() / kBlocks, 1, kLargestBlock);
  std::vector<int32_t> proposals(block);
  int64_t committed = 0;
  for (int64_t first = 0; first < graph.size(); first += block) {
    effort.CheckStop();
    const int64_t count = std::min(block, graph.size() - first);
    ParallelFor(effort.threads, count, kVerticesPerTask, [&](int64_t begin, int64_t end) {
      Adjacency::Reader lists(graph);
      Tally tally;
      for (int64_t i = begin; i < end; ++i) proposals[i] = propose(first + i, lists, tally);
    });
    for (int64_t i = 0; i < count; ++i) {
      if (proposals[i] >= 0 && commit(first + i, proposals[i])) ++committed;
    }
  }
  return committed;
}

}  // namespace cleave
