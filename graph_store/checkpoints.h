#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/held_attempts.h"

namespace cleave::store {

// Each job's latest checkpoint, as bytes. graph_store.proto has the contracts. Thread-safe.
class Checkpoints {
 public:
  // Unless `durable`, they stay drafts and so end with the process, as the jobs of a private
  // coordinator do.
  Checkpoints(Database& database, HeldAttempts& attempts, bool durable)
      : database_(database), attempts_(attempts), durable_(durable) {}

  absl::Status Write(Source<v1::WriteCheckpointRequest> source);
  // 0 if the job has none.
  absl::StatusOr<int64_t> Step(const std::string& job_id) const;
  absl::Status Read(const std::string& job_id, Sink<v1::ReadCheckpointResponse> sink) const;
  absl::Status Delete(const std::string& job_id);

 private:
  struct Location {
    int64_t object = 0;
    int64_t step = 0;
  };
  struct Unpublished {
    std::unique_ptr<Draft> draft;
    int64_t step = 0;
  };

  absl::StatusOr<Location> Find(const Snapshot& snapshot, const std::string& job_id) const;

  Database& database_;
  HeldAttempts& attempts_;
  const bool durable_;
  mutable std::mutex mutex_;
  std::map<std::string, Unpublished> unpublished_;  // By job.
};

}  // namespace cleave::store
