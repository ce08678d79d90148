#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/graph/parallel.h"
#include "partition/adjacency.h"
#include "partition/tally.h"

namespace cleave {

// One round of label propagation, in blocks of consecutive vertices. Threads ask
// `propose(vertex, lists, tally)` for each vertex of a block while nothing changes. Then one thread
// calls `commit(vertex, proposal)` in order, for those that are not negative. So the outcome does
// not depend on the threads. Returns how many commits returned true.
template <typename Propose, typename Commit>
int64_t Propagate(const Adjacency& graph, const Effort& effort, const Propose& propose,
                  const Commit& commit) {
  // Vertices of one block do not see each other's moves.
  const int64_t block = std::clamp(graph.size() / 32, 1, 1 << 15);
  std::vector<int32_t> proposals(block);
  int64_t committed = 0;
  for (int64_t first = 0; first < graph.size(); first += block) {
    effort.CheckStop();
    const int64_t count = std::min(block, graph.size() - first);
    ParallelFor(effort.threads, count, 256, [&](int64_t begin, int64_t end) {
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
