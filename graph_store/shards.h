#pragma once

// A store may be spread over several daemons, or shards, to use their disks together. Shard 0
// answers all clients, has every record, and knows where each block lies. The others are plain
// key-value stores that hold blocks for it.

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "graph_store/block_writer.h"

namespace cleave::store {

// How shard 0 reaches the others. shard.proto has the contracts. Thread-safe.
class OtherShards {
 public:
  virtual ~OtherShards() = default;

  virtual absl::Status Put(int shard, const std::string& key, std::string_view block) = 0;
  virtual absl::StatusOr<std::string> Get(int shard, const std::string& key) = 0;
  virtual absl::Status Free(int shard, const std::string& prefix) = 0;
};

// Which shard a database is, and of how many. The default is a store of one daemon.
struct Sharding {
  int shard = 0;
  int shards = 1;
  OtherShards* others = nullptr;  // Needed by shard 0 of several. It must outlive the database.
};

// The blocks that a shard other than 0 holds. Its methods serve the calls of shard.proto. `db` must
// outlive it. Thread-safe.
class HeldBlocks {
 public:
  explicit HeldBlocks(DurableDb& db) : db_(db), writer_(db, BlockWriter::Durability::kCommitted) {}

  absl::Status Put(std::string_view key, std::string_view block);
  absl::StatusOr<std::string> Get(std::string_view key) const;
  absl::Status Free(std::string_view prefix);

 private:
  DurableDb& db_;
  BlockWriter writer_;
};

}  // namespace cleave::store
