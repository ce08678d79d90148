#pragma once

// The gRPC client of ShardService, by which one shard of a store calls the others.

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cleave/v1/shard.pb.h"
#include "common/rpc/bytes.h"
#include "graph_store/shards.h"

namespace cleave::store {

// The details of the status that refuses a call which was meant for another shard.
inline constexpr char kMisdirected[] = "misdirected";

// UNAVAILABLE, and names the shard.
absl::Status NotRegistered(int shard);

// Gets the shards' addresses from the coordinator. Thread-safe.
class RemoteShards {
 public:
  explicit RemoteShards(std::string coordinator) : coordinator_(std::move(coordinator)) {}

  // Its errors name it. It lives as long as this does.
  Shard& At(int shard);
  // Those of the shards that are registered now.
  absl::StatusOr<std::map<int, std::string>> Addresses() const;
  absl::StatusOr<std::string> AddressOf(int shard) const;

 private:
  const std::string coordinator_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<Shard>> shards_;
};

// Writes a catalog to a stream, in messages like `message`. Only the last has the identity, so a
// stream that was cut short cannot pass for a catalog. The stream's status tells of any failure.
template <typename Message, typename Writer>
void SendCatalog(const v1::CatalogCopy& catalog, Message message, Writer& writer) {
  v1::CatalogCopy& piece = *message.mutable_catalog();
  size_t bytes = 0;
  for (const v1::CatalogEntry& entry : catalog.entries()) {
    *piece.add_entries() = entry;
    bytes += entry.ByteSizeLong();
    if (bytes < kChunkBytes) continue;
    if (!writer.Write(message)) return;
    piece.clear_entries();
    bytes = 0;
  }
  piece.set_identity(catalog.identity());
  piece.set_revision(catalog.revision());
  piece.set_run(catalog.run());
  *piece.mutable_earlier_runs() = catalog.earlier_runs();
  piece.set_whole(catalog.whole());
  writer.Write(message);
}

}  // namespace cleave::store
