// A store that keeps two copies of each block.

#include <map>
#include <random>

#include "graph_store/repairs.h"
#include "tests/graph_store/sharded_fixture.h"

namespace cleave::store {
namespace {

class CopiesTest : public ShardsTest {
 protected:
  CopiesTest() { copies = 2; }

  // Each record's bytes.
  std::map<std::string, std::string> Contents() {
    const Snapshot snapshot(*database);
    const std::vector<Record> records = snapshot.Scan("test/").value();
    std::map<std::string, std::string> contents;
    for (const Record& record : records) {
      ArrayReader reader = snapshot.Open(record.objects.front(), kArray);
      contents[record.key] = Packed(reader.ReadAll<char>().value());
    }
    return contents;
  }

  int64_t BlocksOnAll() { return BlocksOn(0) + BlocksOn(1) + BlocksOn(2); }

  // As a volume's snapshot, and its restoration.
  void SaveFolder(int shard) { CopyWhileStopped(shard, FolderOf(shard), folder + "/saved"); }
  void RestoreFolder(int shard) { CopyWhileStopped(shard, folder + "/saved", FolderOf(shard)); }

  void CopyWhileStopped(int shard, const std::string& from, const std::string& to) {
    At(shard).reset();
    std::filesystem::remove_all(to);
    std::filesystem::copy(from, to, std::filesystem::copy_options::recursive);
    Restart(shard);
  }
};

TEST_F(CopiesTest, NoSingleLossAtATimeLosesAnything) {
  std::mt19937 random(1);
  std::map<std::string, std::string> expected;
  const auto change = [&] {
    const std::string key = "test/" + std::to_string(random() % 3);
    if (expected.contains(key) && random() % 3 == 0) {
      expected.erase(key);
      return database->Remove({key});
    }
    expected[key] = six_blocks.substr(random() % 1000, 1 + random() % (4 * kChunkBytes));
    using enum Database::Placement;
    return Publish(key, expected[key], random() % 2 == 0 ? kEveryShard : kThisShard);
  };
  for (int round = 0; round < 2 * kShards; ++round) {
    SCOPED_TRACE(round);
    ASSERT_OK(change());
    const int victim = round % kShards;
    if (victim != 0) down = victim;
    ASSERT_OK(change());
    EXPECT_TRUE(Contents() == expected);
    down = -1;
    // In the later rounds, shards 1 and 2 have only missed a write.
    if (round < kShards || victim == 0) RestartEmpty(victim);
    EXPECT_TRUE(Contents() == expected);

    Repairs repairs(*database);
    ASSERT_OK(repairs.Run());
    EXPECT_EQ(repairs.incomplete_shards(), 0);
    ASSERT_OK(database->FreeOnOtherShards());
    int64_t blocks = 0;
    for (const auto& [key, bytes] : expected) blocks += static_cast<int64_t>(ChunkCount(bytes));
    EXPECT_EQ(BlocksOnAll(), 2 * blocks);
  }
}

TEST_F(CopiesTest, ARunningStoreNoticesMissedWritesAndNewFolders) {
  Repairs repairs(*database);
  ASSERT_OK(repairs.Run());
  down = 1;
  ASSERT_OK(Publish("test/a", six_blocks));
  EXPECT_FALSE(repairs.Run().ok());
  EXPECT_EQ(repairs.incomplete_shards(), 1);
  down = -1;
  ASSERT_OK(repairs.Run());
  EXPECT_EQ(BlocksOn(1), 4);
  RestartEmpty(2);
  ASSERT_OK(repairs.Run());
  EXPECT_EQ(BlocksOn(2), 4);
  RestartEmpty(0);
  EXPECT_TRUE(Contents().at("test/a") == six_blocks);
}

TEST_F(CopiesTest, TwoLossesAtOnceAreAnErrorAndStayOnRecord) {
  ASSERT_OK(Publish("test/a", six_blocks));
  RestartEmpty(1);
  RestartEmpty(2);
  Repairs repairs(*database);
  ASSERT_OK(repairs.Run());
  EXPECT_EQ(repairs.incomplete_shards(), 2);
  const Snapshot snapshot(*database);
  EXPECT_THAT(
      snapshot.Open(snapshot.Get("test/a")->objects.front(), kArray).ReadAll<char>().status(),
      Fails(absl::StatusCode::kDataLoss, "a block is missing"));
}

TEST_F(CopiesTest, WritesThatWereUnderWayWhenShard0WasLostAreFreed) {
  auto draft = database->NewDraft(Database::Placement::kEveryShard).value();
  ASSERT_OK(draft->Append(kArray, six_blocks));
  // A draft that is still being written is no stray.
  ASSERT_OK(Repairs(*database).Run());
  EXPECT_EQ(BlocksOnAll(), 12);
  draft.reset();
  RestartEmpty(0);
  EXPECT_EQ(BlocksOnAll(), 8);
  ASSERT_OK(Repairs(*database).Run());
  EXPECT_EQ(BlocksOnAll(), 0);
}

TEST_F(CopiesTest, AnEmptyShard0WaitsForShard1AndAnOutdatedOneIsRefused) {
  ASSERT_OK(Publish("test/old", "old"));
  database.reset();
  down = 1;
  EXPECT_THAT(Database::Open(folder + "/new", ShardingOf(0)).status(),
              Fails(absl::StatusCode::kUnavailable, "down"));
  down = -1;
  database = Database::Open(folder + "/new", ShardingOf(0)).value();
  ASSERT_OK(Publish("test/new", six_blocks));

  ReopenSharded();
  EXPECT_THAT(Repairs(*database).Run(), Fails(absl::StatusCode::kFailedPrecondition, "a later"));
  RestartEmpty(0);
  EXPECT_EQ(Contents().at("test/old"), "old");
  EXPECT_TRUE(Contents().at("test/new") == six_blocks);
}

TEST_F(CopiesTest, AnOutdatedShard0IsRefusedHoweverLongItRanAlone) {
  ASSERT_OK(Publish("test/old", "old"));
  SaveFolder(0);
  ASSERT_OK(Publish("test/new", six_blocks));
  down = 1;
  RestoreFolder(0);
  const std::string other(six_blocks.size(), 'x');
  for (int change = 0; change < 5; ++change) ASSERT_OK(Publish("test/stale", other));
  ReopenSharded();
  down = -1;
  EXPECT_THAT(Repairs(*database).Run(), Fails(absl::StatusCode::kFailedPrecondition, "a later"));

  RestartEmpty(0);
  EXPECT_TRUE(Contents() ==
              (std::map<std::string, std::string>{{"test/old", "old"}, {"test/new", six_blocks}}));
}

TEST_F(CopiesTest, Shard0MayRestartAnyNumberOfTimesWhileShard1IsAway) {
  ASSERT_OK(Publish("test/a", "a"));
  down = 1;
  for (const char* bytes : {"b", "c"}) {
    ReopenSharded();
    ASSERT_OK(Publish("test/a", bytes));
  }
  down = -1;
  ASSERT_OK(Repairs(*database).Run());
  RestartEmpty(0);
  EXPECT_EQ(Contents().at("test/a"), "c");
}

TEST_F(CopiesTest, ARefilledShard0KnowsTheRunsOfItsLostFolder) {
  ASSERT_OK(Publish("test/a", "a"));
  SaveFolder(1);
  ReopenSharded();
  ASSERT_OK(Publish("test/a", "b"));
  RestartEmpty(0);
  ASSERT_OK(Repairs(*database).Run());
  RestoreFolder(1);
  ASSERT_OK(Repairs(*database).Run());
  RestartEmpty(0);
  EXPECT_EQ(Contents().at("test/a"), "b");
}

TEST_F(CopiesTest, AShardOnAnOlderCopyOfItsFolderIsRefilled) {
  SaveFolder(2);
  Repairs repairs(*database);
  ASSERT_OK(repairs.Run());
  ASSERT_OK(Publish("test/a", six_blocks));
  RestoreFolder(2);
  ASSERT_OK(repairs.Run());
  EXPECT_EQ(BlocksOn(2), 4);
}

TEST_F(CopiesTest, BlocksThatSeemedLostAreCopiedOnceTheirFolderIsBack) {
  ASSERT_OK(Publish("test/a", six_blocks));
  SaveFolder(2);
  RestartEmpty(1);
  RestartEmpty(2);
  Repairs repairs(*database);
  ASSERT_OK(repairs.Run());
  down = 2;
  ASSERT_OK(Publish("test/missed", six_blocks));
  down = -1;
  RestoreFolder(2);
  for (int round = 0; round < 2; ++round) ASSERT_OK(repairs.Run());
  EXPECT_EQ(repairs.incomplete_shards(), 0);
  EXPECT_EQ(BlocksOnAll(), 24);
}

TEST_F(CopiesTest, AShardThatIsAwayIsNotSoughtForEachBlockAndHoldsUpNoFreeing) {
  ASSERT_OK(Publish("test/spread", six_blocks));
  ASSERT_OK(Publish("test/checkpoint", six_blocks, Database::Placement::kThisShard));
  down = 2;
  ASSERT_OK(database->Remove({"test/spread", "test/checkpoint"}));
  EXPECT_FALSE(database->FreeOnOtherShards().ok());
  EXPECT_EQ(BlocksOn(1), 0);

  down = 1;
  const auto draft = database->NewDraft().value();
  calls_between_shards = 0;
  ASSERT_OK(draft->Append(kArray, six_blocks));
  EXPECT_LT(calls_between_shards, 6);
}

TEST_F(ShardsTest, SecondCopiesCanBeAddedButNotTakenAway) {
  ASSERT_OK(Publish("test/a", six_blocks));
  copies = 2;
  ReopenSharded();
  ASSERT_OK(Repairs(*database).Run());
  RestartEmpty(0);
  EXPECT_TRUE(Packed(Snapshot(*database).Open(1, kArray).ReadAll<char>().value()) == six_blocks);
  database.reset();
  copies = 1;
  EXPECT_THAT(Database::Open(FolderOf(0), ShardingOf(0)).status(),
              Fails(absl::StatusCode::kFailedPrecondition, "--copies is 1"));
}

}  // namespace
}  // namespace cleave::store
