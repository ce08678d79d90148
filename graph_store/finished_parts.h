#pragma once

// Lets an inference job resume after a failure, by keeping the predictions that it has already
// made.

#include <string>
#include <vector>

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"

namespace cleave::store {

// An inference job computes its vertices in parts, and stores each part's predictions as it
// finishes. Each is published at once under its own record, so it outlives the attempt that wrote
// it, and the next attempt skips those vertices. `database` must outlive it. Thread-safe.
class FinishedParts {
 public:
  explicit FinishedParts(Database& database);

  // Publishes a draft that PredictionWriter has filled with `rows` predictions.
  absl::Status Add(const std::string& job_id, Draft& share, int64_t rows);

  // Appends the object of each of the job's parts to `shares`.
  static absl::Status AppendShares(const Snapshot& snapshot, const std::string& job_id,
                                   std::vector<int64_t>& shares);
  // These count and list the vertices that the job's parts have predictions for.
  absl::StatusOr<int64_t> CountVertices(const std::string& job_id) const;
  absl::Status ReadVertices(const std::string& job_id, Sink<v1::ReadFinishedResponse> sink) const;

 private:
  Database& database_;
};

}  // namespace cleave::store
