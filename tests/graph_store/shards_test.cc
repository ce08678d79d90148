// A store of three shards in one process, and checkpoints.

#include <array>
#include <random>

#include "graph_store/checkpoints.h"
#include "tests/graph_store/edge_rows.h"

namespace cleave::store {
namespace {

using absl::StatusCode;

// Shards 1 and 2, as real databases that a test can take down.
class LocalShards final : public OtherShards {
 public:
  absl::Status Put(int shard, const std::string& key, std::string_view block) override {
    CLEAVE_RETURN_IF_ERROR(Reach(shard));
    keys.emplace_back(shard, key);
    return databases[shard]->held_blocks().Put(key, block);
  }
  absl::StatusOr<std::string> Get(int shard, const std::string& key) override {
    CLEAVE_RETURN_IF_ERROR(Reach(shard));
    return databases[shard]->held_blocks().Get(key);
  }
  absl::Status Free(int shard, const std::string& prefix) override {
    CLEAVE_RETURN_IF_ERROR(Reach(shard));
    return databases[shard]->held_blocks().Free(prefix);
  }

  int64_t BlocksOn(int shard) {
    return std::ranges::count_if(keys, [&](const auto& put) {
      return put.first == shard && databases[shard]->held_blocks().Get(put.second).ok();
    });
  }

  std::array<std::unique_ptr<Database>, 3> databases;
  std::vector<std::pair<int, std::string>> keys;
  int down = 0;

 private:
  absl::Status Reach(int shard) const {
    return shard == down ? absl::UnavailableError("down") : absl::OkStatus();
  }
};

class ShardsTest : public StoreTest {
 protected:
  static constexpr ArrayId kArray{Array::kFeatures};

  void SetUp() override {
    StoreTest::SetUp();
    for (const int shard : {1, 2}) {
      others.databases[shard] = Database::Open(FolderOf(shard), {shard, 3}).value();
    }
    ReopenSharded();
  }
  void TearDown() override {
    others.databases = {};
    StoreTest::TearDown();
  }

  std::string FolderOf(int shard) const { return folder + "/shard" + std::to_string(shard); }
  void ReopenSharded() {
    database.reset();
    database = Database::Open(folder, {0, 3, &others}).value();
  }

  absl::Status Publish(const std::string& key, const std::string& bytes) {
    CLEAVE_ASSIGN_OR_RETURN(const auto draft, database->NewDraft(Database::Placement::kEveryShard));
    CLEAVE_RETURN_IF_ERROR(draft->Append(kArray, bytes));
    return database->Publish(key, "", {draft.get()}, Database::IfPresent::kKeep);
  }

  LocalShards others;
  const std::string six_blocks = Packed(Sequence(6 * kChunkBytes / sizeof(int64_t)));
};

TEST_F(ShardsTest, AnyRangeReadsBackFromEqualShares) {
  ASSERT_OK(Publish("key", six_blocks));
  EXPECT_EQ(others.BlocksOn(1), 2);
  EXPECT_EQ(others.BlocksOn(2), 2);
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
  others.down = 2;
  EXPECT_THAT(reader.ReadAll<char>().status(), Fails(StatusCode::kUnavailable, "down"));
}

TEST_F(ShardsTest, EdgeAttributesAreSpreadAndReadBack) {
  std::mt19937 random(1);
  const EdgeFile file = {.ids = true};
  const std::vector<TestEdge> edges = RandomTestEdges(random, file, 100, 4, {"a", "b"});
  ASSERT_OK(Import({.edges = {file.Of(edges)}}).status());
  ReopenSharded();
  EXPECT_GT(others.BlocksOn(1), 0);
  EXPECT_THAT(ReadTestEdges(*database), testing::UnorderedElementsAreArray(edges));
}

TEST_F(ShardsTest, AShardThatWasDownFreesItsBlocksLater) {
  ASSERT_OK(Publish("removed", six_blocks));
  ASSERT_OK(Publish("kept", six_blocks));
  others.down = 2;
  EXPECT_THAT(Publish("cut short", six_blocks), Fails(StatusCode::kUnavailable, "down"));
  ASSERT_OK(database->Remove({"removed"}));
  EXPECT_FALSE(database->FreeOnOtherShards().ok());
  EXPECT_EQ(others.BlocksOn(2), 4);

  ReopenSharded();
  others.down = 0;
  ASSERT_OK(database->FreeOnOtherShards());
  EXPECT_EQ(others.BlocksOn(1), 2);
  EXPECT_EQ(others.BlocksOn(2), 2);
  EXPECT_TRUE(Packed(Snapshot(*database).Open(2, kArray).ReadAll<char>().value()) == six_blocks);
}

TEST_F(ShardsTest, AFirstShardOnAnEmptyFolderLeavesTheRealOnesBlocks) {
  ASSERT_OK(Publish("key", six_blocks));
  database = Database::Open(FolderOf(0), {0, 3, &others}).value();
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
  EXPECT_TRUE(others.keys.empty());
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
