#pragma once

// A store may be spread over several daemons, or shards, to use their disks and links together.
//
// Shard 0 takes all writes. It has the catalog: every record, and an index of where each block
// lies. Every shard holds blocks (placement.h), and serves its share of a graph's reads
// (direct_reads.h). With two copies, each block lies on two shards, shard 1 also has the catalog
// (catalog_copy.cc), and shard 0 refills any shard that lacks something (repairs.h).

#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph_store/block_writer.h"

namespace cleave::v1 {
class CatalogCopy;
}

namespace cleave::store {

// What one shard asks of another, or of itself. shard.proto has the contracts. A block's key starts
// with shard 0's identity. A shard that is down is UNAVAILABLE. Thread-safe.
class Shard {
 public:
  virtual ~Shard() = default;

  virtual absl::Status PutBlock(std::string_view key, std::string_view block,
                                std::string_view file_group) = 0;
  // With a `most_bytes` of 0, the whole block.
  virtual absl::StatusOr<std::string> GetBlock(std::string_view key, int64_t most_bytes) = 0;
  virtual absl::Status FreeBlocks(std::string_view prefix) = 0;
  virtual absl::StatusOr<std::vector<std::string>> ListBlocks(std::string_view prefix,
                                                              size_t key_bytes) = 0;
  virtual absl::StatusOr<uint64_t> IdentifyRun() = 0;
  // Whether the shard could apply it.
  virtual absl::StatusOr<bool> WriteCatalog(const v1::CatalogCopy& catalog) = 0;
  virtual absl::Status ReadCatalog(v1::CatalogCopy& catalog) = 0;
};

// Which shard a database is, and of how many. The default is a store of one daemon.
struct Sharding {
  int shard = 0;
  int shards = 1;
  // Gives another shard by its number. Needed if there are any. They must outlive the database.
  std::function<Shard&(int)> others = {};
  int copies = 1;
};

// This daemon's own shard. The references must outlive it.
class LocalShard final : public Shard {
 public:
  // `identity` is the folder's.
  LocalShard(DurableDb& db, const std::string& identity);

  uint64_t run() const { return run_; }

  absl::Status PutBlock(std::string_view key, std::string_view block,
                        std::string_view file_group) override;
  absl::StatusOr<std::string> GetBlock(std::string_view key, int64_t most_bytes) override;
  absl::Status FreeBlocks(std::string_view prefix) override;
  absl::StatusOr<std::vector<std::string>> ListBlocks(std::string_view prefix,
                                                      size_t key_bytes) override;
  absl::StatusOr<uint64_t> IdentifyRun() override { return run_; }
  absl::StatusOr<bool> WriteCatalog(const v1::CatalogCopy& catalog) override;
  absl::Status ReadCatalog(v1::CatalogCopy& catalog) override;

 private:
  // Fills in all but the entries of the stored copy, if there is one.
  absl::Status ReadCatalogHead(v1::CatalogCopy& catalog);

  DurableDb& db_;
  const std::string& identity_;
  const uint64_t run_;
  BlockWriter writer_;
  std::mutex catalog_mutex_;
};

}  // namespace cleave::store
