#pragma once

// `cleave score` and `cleave recommend ID...` on a serving worker, which computes the embeddings.

#include <string>
#include <vector>

#include "client/cli/job_calls.h"
#include "client/files/pairs_file.h"

namespace cleave {

struct ServedPairs {
  std::vector<ScoredPair> pairs;
  IdFormat ids;  // The same as a results folder's would be.
};

// Both use the server that the user named, or else private daemons. They take the weights of `job`,
// which is the model's inference job.
absl::StatusOr<ServedPairs> ScoreOnWorker(const Invocation& call, Job& job,
                                          std::vector<ScoredPair> pairs);
absl::StatusOr<ServedPairs> RecommendOnWorker(const Invocation& call, Job& job,
                                              const std::vector<std::string>& ids, int32_t top);

}  // namespace cleave
