#pragma once

// The gRPC server and client of ShardService, by which shard 0 of a store keeps blocks on the other
// shards. shards.h explains the design, and shard.proto has the contracts.

#include <memory>
#include <string>

#include "graph_store/shards.h"

namespace grpc {
class Service;
}

namespace cleave::store {

// The service that shard number `shard` runs. `blocks` must outlive it.
std::unique_ptr<grpc::Service> MakeShardService(int shard, HeldBlocks& blocks);

// The address that a shard has registered with the coordinator, or UNAVAILABLE.
absl::StatusOr<std::string> LocateShard(const std::string& coordinator, int shard);

// Shard 0's client, which gets the others' addresses from the coordinator. A call to a shard that
// is down is UNAVAILABLE, and names the shard.
std::unique_ptr<OtherShards> ConnectToShards(const std::string& coordinator);

}  // namespace cleave::store
