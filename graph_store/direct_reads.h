#pragma once

// Lets samplers and workers read a graph from all shards at once. Shard 0 only looks up what a read
// needs. Each shard then runs that read on the stripes that it holds (lane.h). shard.proto has the
// contracts of OpenRead and ReadLane.

#include <memory>
#include <mutex>

#include "cleave/v1/shard.pb.h"
#include "graph_store/database.h"
#include "graph_store/remote_view.h"

namespace cleave::store {

// The lanes come without addresses. `snapshot` is shard 0's, and must live until they are read.
absl::StatusOr<v1::OpenReadResponse> OpenRead(const Snapshot& snapshot, const v1::GraphRead& read);

// Serves lanes on any shard. `database` must outlive it. Thread-safe.
class LaneReader {
 public:
  explicit LaneReader(const Database& database) : database_(database) {}

  absl::Status Read(const v1::ReadLaneRequest& request, Sink<v1::ReadLaneResponse> sink);

 private:
  std::shared_ptr<FetchedBlocks> SharedBlocks();

  const Database& database_;
  std::mutex mutex_;
  std::weak_ptr<FetchedBlocks> fetched_;  // They are freed when the last lane ends.
};

}  // namespace cleave::store
