#pragma once

// A store of three shards in one process: real databases that a test can take down or empty.

#include <array>

#include "cleave/v1/shard.pb.h"
#include "graph_store/catalog_keys.h"
#include "tests/graph_store/store_fixture.h"

namespace cleave::store {

class ShardThatIsDown final : public Shard {
 public:
  absl::Status PutBlock(std::string_view, std::string_view, std::string_view) override {
    return Down();
  }
  absl::StatusOr<std::string> GetBlock(std::string_view, int64_t) override { return Down(); }
  absl::Status FreeBlocks(std::string_view) override { return Down(); }
  absl::StatusOr<std::vector<std::string>> ListBlocks(std::string_view, size_t) override {
    return Down();
  }
  absl::StatusOr<uint64_t> IdentifyRun() override { return Down(); }
  absl::StatusOr<bool> WriteCatalog(const v1::CatalogCopy&) override { return Down(); }
  absl::Status ReadCatalog(v1::CatalogCopy&) override { return Down(); }

 private:
  static absl::Status Down() { return absl::UnavailableError("down"); }
};

// `database` is shard 0.
class ShardsTest : public StoreTest {
 protected:
  static constexpr int kShards = 3;
  static constexpr ArrayId kArray{Array::kFeatures};

  void SetUp() override {
    StoreTest::SetUp();
    for (const int shard : {1, 2, 0}) Restart(shard);
  }
  void TearDown() override {
    database.reset();
    others = {};
    StoreTest::TearDown();
  }

  std::unique_ptr<Database>& At(int shard) { return shard == 0 ? database : others[shard]; }
  std::string FolderOf(int shard) const { return folder + "/shard" + std::to_string(shard); }
  Sharding ShardingOf(int shard) {
    const auto reach = [this](int other) -> Shard& {
      ++calls_between_shards;
      return other == down ? down_shard : At(other)->shard(other);
    };
    return {shard, kShards, reach, copies};
  }

  void Restart(int shard) {
    At(shard).reset();
    At(shard) = Database::Open(FolderOf(shard), ShardingOf(shard)).value();
  }
  void ReopenSharded() { Restart(0); }
  void RestartEmpty(int shard) {
    At(shard).reset();
    std::filesystem::remove_all(FolderOf(shard));
    Restart(shard);
  }

  absl::Status Publish(const std::string& key, const std::string& bytes,
                       Database::Placement placement = Database::Placement::kEveryShard) {
    CLEAVE_ASSIGN_OR_RETURN(const auto draft, database->NewDraft(placement));
    CLEAVE_RETURN_IF_ERROR(draft->Append(kArray, bytes));
    return database->Publish(key, "", {draft.get()}, Database::IfPresent::kReplace);
  }

  int64_t BlocksOn(int shard) {
    const std::string prefix = absl::StrCat(database->identity(), kBlockPrefix);
    return std::ssize(At(shard)->shard(shard).ListBlocks(prefix, std::string::npos).value());
  }

  int copies = 1;
  int down = -1;
  int64_t calls_between_shards = 0;
  ShardThatIsDown down_shard;
  std::array<std::unique_ptr<Database>, kShards> others;
  const std::string six_blocks = Packed(Sequence(6 * kChunkBytes / sizeof(int64_t)));
};

}  // namespace cleave::store
