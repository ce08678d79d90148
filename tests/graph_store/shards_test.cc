// A store of three shards in one process, and checkpoints.

#include <random>

#include "graph_store/checkpoints.h"
#include "tests/graph_store/edge_rows.h"
#include "tests/graph_store/sharded_fixture.h"

namespace cleave::store {
namespace {

using absl::StatusCode;

TEST_F(ShardsTest, AnyRangeReadsBackFromEqualShares) {
  ASSERT_OK(Publish("key", six_blocks));
  EXPECT_EQ(BlocksOn(1), 2);
  EXPECT_EQ(BlocksOn(2), 2);
  ReopenSharded();
  const Snapshot snapshot(*database);
  ArrayReader reader = snapshot.Open(1, kArray);
  std::mt19937 random(1);
  for (int i = 0; i < 30; ++i) {
    const size_t offset = random() % six_blocks.size();
    const size_t size = random() % (six_blocks.size() - offset + 1);
    std::string read;
    ASSERT_OK(reader.Read(offset, size, read));
    EXPECT_TRUE(read == six_blocks.substr(offset, size)) << offset << " " << size;
  }
  down = 2;
  EXPECT_THAT(reader.ReadAll<char>().status(), Fails(StatusCode::kUnavailable, "down"));
}

TEST_F(ShardsTest, EdgeAttributesAreSpreadAndReadBack) {
  std::mt19937 random(1);
  const EdgeFile file = {.ids = true};
  const std::vector<TestEdge> edges = RandomTestEdges(random, file, 100, 4, {"a", "b"});
  ASSERT_OK(Import({.edges = {file.Of(edges)}}).status());
  ReopenSharded();
  EXPECT_GT(BlocksOn(1), 0);
  EXPECT_THAT(ReadTestEdges(*database), testing::UnorderedElementsAreArray(edges));
}

TEST_F(ShardsTest, AShardThatWasDownFreesItsBlocksLater) {
  ASSERT_OK(Publish("removed", six_blocks));
  ASSERT_OK(Publish("kept", six_blocks));
  down = 2;
  EXPECT_THAT(Publish("cut short", six_blocks), Fails(StatusCode::kUnavailable, "down"));
  ASSERT_OK(database->Remove({"removed"}));
  EXPECT_FALSE(database->FreeOnOtherShards().ok());
  EXPECT_EQ(BlocksOn(2), 4);

  ReopenSharded();
  down = -1;
  ASSERT_OK(database->FreeOnOtherShards());
  EXPECT_EQ(BlocksOn(1), 2);
  EXPECT_EQ(BlocksOn(2), 2);
  EXPECT_TRUE(Packed(Snapshot(*database).Open(2, kArray).ReadAll<char>().value()) == six_blocks);
}

TEST_F(ShardsTest, AFirstShardOnAnEmptyFolderLeavesTheRealOnesBlocks) {
  ASSERT_OK(Publish("key", six_blocks));
  database = Database::Open(folder + "/another", ShardingOf(0)).value();
  ASSERT_OK(Publish("key", std::string(six_blocks.size(), 'x')));
  ASSERT_OK(database->Remove({"key"}));
  ASSERT_OK(database->FreeOnOtherShards());
  ReopenSharded();
  EXPECT_TRUE(Packed(Snapshot(*database).Open(1, kArray).ReadAll<char>().value()) == six_blocks);
}

TEST_F(ShardsTest, IdsCanBeReadWithoutTheOtherShards) {
  const auto draft = database->NewDraft(Database::Placement::kEveryShard).value();
  for (const Array array : {Array::kIds, Array::kIdOffsets}) {
    ASSERT_OK(draft->Append({array}, six_blocks));
  }
  EXPECT_EQ(BlocksOn(1) + BlocksOn(2), 0);
}

class CheckpointsTest : public StoreTest {
 protected:
  static v1::Attempt Attempt(int64_t number) {
    v1::Attempt attempt;
    attempt.set_job_id("job");
    attempt.set_number(number);
    return attempt;
  }

  static absl::Status Write(Checkpoints& checkpoints, int64_t attempt, int64_t step,
                            const absl::Status& end = absl::OkStatus()) {
    std::vector<v1::WriteCheckpointRequest> messages(2);
    *messages[0].mutable_attempt() = Attempt(attempt);
    messages[0].set_step(step);
    messages[0].set_data("step ");
    messages[1].set_data(std::to_string(step));
    return checkpoints.Write(Replay(messages, end));
  }

  static std::string Read(const Checkpoints& checkpoints) {
    std::vector<v1::ReadCheckpointResponse> pieces;
    v1::ReadCheckpointRequest request;
    request.set_job_id("job");
    EXPECT_EQ(checkpoints.Read(request, Into(pieces)), absl::OkStatus());
    return Packed(Joined<char>(pieces, &v1::ReadCheckpointResponse::data));
  }

  HeldAttempts attempts;
};

TEST_F(CheckpointsTest, OnlyAWholeWriteByTheHeldAttemptReplacesOne) {
  Checkpoints checkpoints(*database, attempts);
  EXPECT_THAT(Write(checkpoints, 1, 5), Fails(StatusCode::kAborted, "is over"));
  ASSERT_OK(attempts.Hold(Attempt(1)));
  ASSERT_OK(Write(checkpoints, 1, 10));
  ASSERT_OK(attempts.Hold(Attempt(2)));
  EXPECT_THAT(attempts.Hold(Attempt(1)), Fails(StatusCode::kAborted, "is over"));
  attempts.Release(Attempt(1));
  EXPECT_THAT(Write(checkpoints, 1, 30), Fails(StatusCode::kAborted, "is over"));
  EXPECT_EQ(Write(checkpoints, 2, 40, absl::CancelledError()), absl::CancelledError());
  EXPECT_EQ(Read(checkpoints), "step 10");
  ASSERT_OK(Write(checkpoints, 2, 20));
  EXPECT_EQ(checkpoints.Step("job").value(), 20);
  EXPECT_EQ(StoredBlocks(1, 6), "step 20");
  ASSERT_OK(checkpoints.Delete("job"));
  EXPECT_EQ(checkpoints.Step("job").value(), 0);
}

TEST_F(CheckpointsTest, OutliveTheStore) {
  ASSERT_OK(attempts.Hold(Attempt(1)));
  {
    Checkpoints checkpoints(*database, attempts);
    ASSERT_OK(Write(checkpoints, 1, 7));
  }
  Reopen();
  Checkpoints checkpoints(*database, attempts);
  EXPECT_EQ(Read(checkpoints), "step 7");
  EXPECT_EQ(checkpoints.Step("job").value(), 7);
}

}  // namespace
}  // namespace cleave::store
