#pragma once

// A lane is one shard's share of a read. The read is cut into stripes of vertices, and the lanes
// take turns at sending one each. A stripe goes to the lane of the shard that holds its blocks, so
// the shard can select, merge and encode rows without fetching them. shard.proto has the protocol.

#include <cstdint>
#include <functional>

#include "graph_store/datasets.h"

namespace cleave::store {

// The default is the only lane of a read that is not divided, which gets all vertices at once.
class Lane {
 public:
  // Sends what the read has for the vertices from `first` up to `end`, and keeps nothing back.
  using SendRange = absl::FunctionRef<absl::Status(int64_t first, int64_t end)>;

  Lane() = default;
  Lane(int number, int lanes, std::function<absl::Status()> end_turn)
      : number_(number), lanes_(lanes), end_turn_(std::move(end_turn)) {}

  // Stripes of `per_stripe` vertices, at least one. `first_shard` is placement.h's
  // FirstStripeShard.
  absl::Status ForEachRange(int64_t first, int64_t end, int64_t per_stripe, int64_t first_shard,
                            SendRange send) const;

  // One stripe, for what is too small to divide.
  absl::Status SendOnce(absl::FunctionRef<absl::Status()> send) const {
    return ForEachRange(0, 1, 1, 0, [&](int64_t, int64_t) { return send(); });
  }

  // Stripes of all the vertices of a type, with about `per_stripe` imported in-edges each.
  absl::Status ForEachRangeOfEdges(const Snapshot& snapshot, const StoredDataset& dataset,
                                   int32_t type, bool held_out, int64_t per_stripe,
                                   SendRange send) const;

 private:
  absl::Status ForEachStripe(int64_t stripes, int64_t first_shard, Sink<int64_t> send) const;

  int number_ = 0;
  int lanes_ = 1;
  std::function<absl::Status()> end_turn_;  // Empty if the read is not divided.
};

// A reader buffers about this much of each lane. A longer turn would leave the other lanes idle.
inline constexpr int64_t kMostTurnBytes = 2 * kChunkBytes;

}  // namespace cleave::store
