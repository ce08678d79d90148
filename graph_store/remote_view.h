#pragma once

// What lets any shard read a graph, though only shard 0 has the catalog: the records and the index
// that one read needs, which shard 0 hands out, and the blocks that lanes fetch from other shards.

#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/recently_used.h"

namespace cleave::v1 {
class ReadView;
}

namespace cleave::store {

// Every lane needs all of a layout's owners and a CSC's offsets, and a job's daemons read at the
// same time. So a shard's lanes share the blocks that they fetch. Thread-safe.
class FetchedBlocks {
 public:
  using Block = std::shared_ptr<const std::string>;

  // Calls `fetch` unless the block, of `bytes`, is here or on its way.
  absl::StatusOr<Block> Get(const std::string& key, size_t bytes,
                            absl::FunctionRef<absl::StatusOr<std::string>()> fetch) {
    std::shared_ptr<const Slot> slot = slots_.Find(key);
    if (slot == nullptr) {
      slot = std::make_shared<Slot>();
      slots_.Add(key, slot, bytes);
    }
    const std::scoped_lock lock(slot->mutex);
    if (slot->block == nullptr) {
      absl::StatusOr<std::string> fetched = fetch();
      if (!fetched.ok()) return fetched.status();
      slot->block = std::make_shared<const std::string>(*std::move(fetched));
    }
    return slot->block;
  }

 private:
  static constexpr size_t kBudgetBytes = size_t{32} << 20;

  struct Slot {
    mutable std::mutex mutex;
    mutable Block block;
  };

  RecentlyUsed<std::string, Slot> slots_{kBudgetBytes};
};

struct RemoteView {
  const v1::ReadView& catalog;
  FetchedBlocks& fetched;
};

}  // namespace cleave::store
