#include "graph_store/repairs.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "cleave/v1/shard.pb.h"
#include "graph_store/catalog_keys.h"
#include "graph_store/placement.h"

namespace cleave::store {
namespace {

uint64_t BitOfShard(int shard) { return uint64_t{1} << shard; }

}  // namespace

Repairs::Repairs(Database& database) : database_(database), checked_(database.sharding().shards) {
  for (int shard = 0; shard < std::ssize(checked_); ++shard) incomplete_ |= BitOfShard(shard);
}

absl::Status Repairs::Run(const std::stop_token& stop) {
  const uint64_t missed = database_.TakeShardsThatMissedWrites();
  const int shards = database_.sharding().shards;
  for (int shard = 0; shard < shards; ++shard) {
    if ((missed & BitOfShard(shard)) != 0) checked_[shard].is_due = true;
  }
  absl::Status outcome;
  // Shard 1 comes first, since it can tell whether this catalog is the right one.
  for (int turn = 0; turn < shards; ++turn) {
    const int shard = (kStandbyShard + turn) % shards;
    absl::Status status = Check(shard, stop);
    if (status.ok() && checked_[shard].is_whole) {
      incomplete_ &= ~BitOfShard(shard);
    } else {
      incomplete_ |= BitOfShard(shard);
    }
    if (absl::IsFailedPrecondition(status)) return status;
    outcome.Update(status);
  }
  return outcome;
}

absl::Status Repairs::Check(int shard, const std::stop_token& stop) {
  CLEAVE_ASSIGN_OR_RETURN(const uint64_t run, database_.shard(shard).IdentifyRun());
  Checked& checked = checked_[shard];
  if (std::exchange(checked.run, run) != run) {
    checked.is_due = true;
    // It may have brought back blocks that another shard was found to lack.
    for (Checked& other : checked_) other.is_due |= !other.is_whole;
  }
  if (!checked.is_due) return absl::OkStatus();
  incomplete_ |= BitOfShard(shard);
  if (shard == kStandbyShard) {
    CLEAVE_RETURN_IF_ERROR(database_.CopyCatalog());
    catalog_accepted_ = true;
  }
  // An outdated catalog would take later writes for strays.
  if (catalog_accepted_) CLEAVE_RETURN_IF_ERROR(FreeStrayBlocks(shard));
  CLEAVE_ASSIGN_OR_RETURN(const std::set<int64_t> objects, database_.LiveObjects());
  Tally tally;
  for (const int64_t object : objects) CLEAVE_RETURN_IF_ERROR(Refill(shard, object, stop, tally));
  checked = {.run = run, .is_due = false, .is_whole = tally.lost == 0};
  if (tally.lost > 0) {
    LOG(ERROR) << "store shard " << shard << " lacks " << tally.lost
               << " blocks whose other copies are gone too";
  } else {
    LOG(INFO) << "store shard " << shard << " has all its blocks, of which " << tally.copied
              << " were copied to it";
  }
  return absl::OkStatus();
}

absl::Status Repairs::Refill(int shard, int64_t object, const std::stop_token& stop, Tally& tally) {
  const Snapshot snapshot(database_);
  snapshot.Hold(object);
  v1::ObjectIndex index;
  CLEAVE_RETURN_IF_ERROR(database_.ReadIndex(object, index));
  const std::string& identity = database_.identity();
  std::vector<std::pair<std::string, int>> due;  // Each block's key, and its other holder.
  ForEachIndexedBlock(index, [&](const std::string& key, int first) {
    std::vector<int> holders = HoldersOf(first, index.shards(), database_.sharding().copies);
    if (std::erase(holders, shard) > 0) due.emplace_back(identity + key, holders.front());
  });
  if (due.empty()) return absl::OkStatus();
  Shard& refilled = database_.shard(shard);
  CLEAVE_ASSIGN_OR_RETURN(
      const std::vector<std::string> held,
      refilled.ListBlocks(identity + ObjectPrefix(object), identity.size() + kBlockKeyBytes));
  for (const auto& [key, other] : due) {
    if (stop.stop_requested()) return absl::CancelledError("the store is shutting down");
    if (std::ranges::binary_search(held, key)) continue;
    const absl::StatusOr<std::string> block = database_.shard(other).GetBlock(key, 0);
    if (absl::IsDataLoss(block.status())) {
      // The object may have been on its way out when it was held.
      v1::ObjectIndex now;
      CLEAVE_RETURN_IF_ERROR(database_.ReadIndex(object, now));
      if (now.arrays().empty()) break;
      ++tally.lost;
      continue;
    }
    CLEAVE_RETURN_IF_ERROR(block.status());
    CLEAVE_RETURN_IF_ERROR(refilled.PutBlock(key, *block, /*file_group=*/{}));
    ++tally.copied;
  }
  return absl::OkStatus();
}

absl::Status Repairs::FreeStrayBlocks(int shard) {
  const std::string& identity = database_.identity();
  // In this order: an object is live from before its first block is written.
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<std::string> prefixes,
                          database_.shard(shard).ListBlocks(absl::StrCat(identity, kBlockPrefix),
                                                            identity.size() + kObjectPrefixBytes));
  CLEAVE_ASSIGN_OR_RETURN(const std::set<int64_t> live, database_.LiveObjects());
  for (const std::string& prefix : prefixes) {
    if (live.contains(TrailingKeyNumber(prefix))) continue;
    CLEAVE_RETURN_IF_ERROR(database_.shard(shard).FreeBlocks(prefix));
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
