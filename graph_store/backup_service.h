#pragma once

// The store's side of `cleave backup`. backup.proto has the contract.

#include <memory>
#include <string>

#include "graph_store/database.h"

namespace grpc {
class Service;
}

namespace cleave::store {

// A service that streams a consistent copy of the database's files. Shard 0 also relays those of
// the other shards, whose addresses it gets from `coordinator`. `database` must outlive the
// service.
std::unique_ptr<grpc::Service> MakeBackupService(Database& database, const Sharding& sharding,
                                                 const std::string& coordinator);

}  // namespace cleave::store
