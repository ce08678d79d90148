#pragma once

// Keeps a store of two copies whole. A shard may have come back on an empty or an older folder, or
// have missed writes while it was away. Shard 0 then copies to it what it lacks, from the other
// copies.

#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "graph_store/database.h"

namespace cleave::store {

// `database` is shard 0's, and must outlive it.
class Repairs {
 public:
  explicit Repairs(Database& database);

  // Refills the shards that need it. While none does, it costs one short call to each. After an
  // error, the next run tries again. FAILED_PRECONDITION means that shard 1 refuses this folder's
  // catalog, and that the store must not go on. For the thread that calls FreeOnOtherShards, so
  // that no block is put back after it has been freed.
  absl::Status Run(const std::stop_token& stop = {});

  // Whether shard 1 has taken this folder's catalog. Until then it may be an outdated one.
  bool catalog_accepted() const { return catalog_accepted_; }

  // How many shards are away, or not known to have all their blocks. Thread-safe.
  int incomplete_shards() const { return std::popcount(incomplete_.load()); }

 private:
  struct Tally {
    int64_t copied = 0;
    int64_t lost = 0;  // Blocks that neither of their holders has.
  };
  struct Checked {
    std::optional<uint64_t> run = {};  // The shard's, when it last answered.
    bool is_due = true;
    bool is_whole = false;
  };

  absl::Status Check(int shard, const std::stop_token& stop);
  absl::Status Refill(int shard, int64_t object, const std::stop_token& stop, Tally& tally);
  // Frees the blocks of writes that were under way when shard 0's folder was lost.
  absl::Status FreeStrayBlocks(int shard);

  Database& database_;
  std::vector<Checked> checked_;          // By shard.
  std::atomic<uint64_t> incomplete_ = 0;  // A bit for each shard.
  bool catalog_accepted_ = false;
};

}  // namespace cleave::store
