#pragma once

// The gRPC server of ShardService. shards.h explains the design, and shard.proto has the contracts.

#include <prometheus/counter.h>

#include <memory>

#include "graph_store/database.h"
#include "graph_store/remote_shards.h"

namespace grpc {
class Service;
}

namespace cleave::store {

// Every shard runs it. `bytes_read` counts what lanes send. The references must outlive it.
std::unique_ptr<grpc::Service> MakeShardService(const Database& database, RemoteShards& others,
                                                prometheus::Counter& bytes_read);

}  // namespace cleave::store
