#pragma once

// Stores training checkpoints, so that a job can resume after a failure.

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/held_attempts.h"

namespace cleave::store {

// Keeps the latest checkpoint of each job, as bytes that it does not interpret. Write, Read and
// Delete serve WriteCheckpoint and its siblings in graph_store.proto, which has their contracts.
// The constructor's arguments must outlive it. Thread-safe.
class Checkpoints {
 public:
  Checkpoints(Database& database, HeldAttempts& attempts)
      : database_(database), attempts_(attempts) {}

  // Only the attempt that is held (see HeldAttempts) may write. Each rank's learned embeddings come
  // in a call of their own, and become visible together with the checkpoint of the same step.
  absl::Status Write(Source<v1::WriteCheckpointRequest> source);
  // The training step of the job's checkpoint, or 0 if it has none.
  absl::StatusOr<int64_t> Step(const std::string& job_id) const;
  absl::Status Read(const v1::ReadCheckpointRequest& request,
                    Sink<v1::ReadCheckpointResponse> sink) const;
  absl::Status Delete(const std::string& job_id);
  // Frees the embeddings that the attempt has sent for checkpoints that never followed.
  void Discard(const v1::Attempt& attempt);

 private:
  using Drafts = std::vector<std::unique_ptr<Draft>>;
  struct Location {
    std::vector<int64_t> objects;  // The message, and then each rank's embeddings.
    int64_t step = 0;
  };

  absl::Status Replace(const v1::Attempt& attempt, int64_t step, std::unique_ptr<Draft> message);
  static absl::StatusOr<Location> Find(const Snapshot& snapshot, const std::string& job_id);

  Database& database_;
  HeldAttempts& attempts_;
  std::mutex mutex_;
  std::map<std::pair<std::string, int64_t>, std::map<int64_t, Drafts>>
      embeddings_;  // By attempt and step.
};

}  // namespace cleave::store
