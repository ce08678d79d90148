#pragma once

// What a store's daemon does beside answering calls.

#include <stop_token>

#include "common/rpc/daemon.h"
#include "graph_store/database.h"
#include "graph_store/repairs.h"

namespace cleave::store {

// Database::Open. With two copies, shard 0 on an empty folder waits here until shard 1 has said
// whether there is a catalog to take back. CANCELLED if the daemon is told to stop meanwhile.
absl::StatusOr<std::unique_ptr<Database>> OpenWhenReady(const Daemon& daemon,
                                                        const Sharding& sharding);

// Shard 0's thread that frees deleted objects' blocks on the other shards and, given `repairs`,
// refills those. It keeps trying while a shard is down.
void TendShards(const std::stop_token& stop, const Daemon& daemon, Database& database,
                Repairs* repairs);

// Ends the process once its folder has been deleted. RocksDB would go on taking writes into files
// that no longer have names, whereas a shard that restarts on an empty folder is refilled.
void ExitIfFolderGoes(const std::stop_token& stop, const Daemon& daemon);

}  // namespace cleave::store
