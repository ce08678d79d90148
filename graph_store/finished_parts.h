#pragma once

#include <string>
#include <vector>

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"

namespace cleave::store {

// The parts that inference jobs have stored. Each is a share of its job's results under a record of
// its own, so it outlives its attempt. Thread-safe.
class FinishedParts {
 public:
  // Unless `durable`, parts last only until a store is next opened here. Frees such parts.
  FinishedParts(Database& database, bool durable);

  absl::Status Add(const std::string& job_id, Draft& share, int64_t rows);

  absl::StatusOr<std::vector<Record>> Of(const Snapshot& snapshot,
                                         const std::string& job_id) const {
    return snapshot.Scan(PartsPrefix(job_id, durable_));
  }
  absl::Status AppendShares(const Snapshot& snapshot, const std::string& job_id,
                            std::vector<int64_t>& shares) const;
  absl::StatusOr<int64_t> CountVertices(const std::string& job_id) const;
  absl::Status ReadVertices(const std::string& job_id, Sink<v1::ReadFinishedResponse> sink) const;

 private:
  Database& database_;
  const bool durable_;
};

}  // namespace cleave::store
