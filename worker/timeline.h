#pragma once

#include <cstdint>
#include <vector>

#include "common/graph/limits.h"
#include "common/graph/timed_vertex.h"

namespace cleave {

// What a worker of a temporal job evaluates, and when. It is the same on every worker.
struct Timeline {
  std::vector<int32_t> owners;  // Each vertex's part, by stable id.
  // What predictions are for: a vertex task's TimedTargets, or for links every vertex, as of the
  // end of what the embeddings may know. An edge task has none.
  std::vector<TimedVertex> targets;
  std::vector<Split> splits;     // By target, in a vertex task.
  bool numbers_results = false;  // Whether results name a target by its number, and not its vertex.
  int64_t chunk_size = kUsualTimedChunk;
};

}  // namespace cleave
