// What is kept besides graphs, and what survives a crash.

#include <rocksdb/db.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <random>

#include "graph_store/results.h"
#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr ArrayId kSomeArray = {Array::kFeatures};

class DatabaseTest : public StoreTest {
 protected:
  void Publish(const std::string& key, const std::string& bytes) {
    const auto draft = database->NewDraft().value();
    ASSERT_OK(draft->Append(kSomeArray, bytes));
    ASSERT_OK(database->Publish(key, "payload", {draft.get()}, Database::IfPresent::kReplace));
  }

  size_t BlobFiles() {
    return std::ranges::count_if(std::filesystem::directory_iterator(folder), [](const auto& file) {
      return file.path().extension() == ".blob";
    });
  }

  // Changes the closed store's format key.
  void SetFormat(const char* format) {
    database.reset();
    const auto durable = DurableDb::Open(folder, {}).value();
    rocksdb::DB& db = durable->db();
    ASSERT_TRUE((format ? db.Put({}, "format", format) : db.Delete({}, "format")).ok());
  }
};

TEST_F(DatabaseTest, ReadsAnyRangeOfAnArray) {
  const std::string bytes = Packed(Sequence(400'000));
  Publish("key", bytes);
  const Snapshot snapshot(*database);
  ArrayReader reader = snapshot.Open(1, kSomeArray);
  std::mt19937 random(1);
  for (int i = 0; i < 30; ++i) {
    const size_t offset = random() % bytes.size();
    const size_t size = random() % (bytes.size() - offset + 1);
    std::string read;
    ASSERT_OK(reader.Read(offset, size, read));
    EXPECT_TRUE(read == bytes.substr(offset, size)) << offset << " " << size;
  }
  std::string read;
  EXPECT_THAT(reader.Read(bytes.size() - 1, 2, read), Fails(StatusCode::kDataLoss, "no block"));
}

TEST_F(DatabaseTest, RemovingFreesTheDiskButNotUnderAReader) {
  const std::string bytes(3 * kChunkBytes, 'x');
  Publish("freed", bytes);
  EXPECT_EQ(BlobFiles(), 1U);
  ASSERT_OK(database->Remove({"freed"}));
  Reopen();
  EXPECT_EQ(BlobFiles(), 0U);

  Publish("read", bytes);
  Publish("other", bytes);
  {
    const Snapshot reading(*database);
    ArrayReader reader = reading.Open(reading.Get("read")->objects.front(), kSomeArray);
    EXPECT_EQ(reader.At<char>(0).value(), 'x');
    ASSERT_OK(database->Remove({"read", "other"}));
    EXPECT_EQ(BlobFiles(), 1U);
    EXPECT_TRUE(Packed(reader.ReadAll<char>().value()) == bytes);
  }
  EXPECT_EQ(BlobFiles(), 0U);
  EXPECT_THAT(StoredBlocks(), IsEmpty());
}

TEST_F(DatabaseTest, ScansAPrefixThatEndsInTheLastByte) {
  Publish("a\xff!", "in");
  Publish("b", "out");
  EXPECT_THAT(Snapshot(*database).Keys("a\xff").value(), ElementsAre("a\xff!"));
}

TEST_F(DatabaseTest, ObjectsWrittenSideBySideAreFreedOneByOne) {
  const auto first = database->NewDraft().value();
  const auto second = database->NewDraft().value();
  for (Draft* draft : {first.get(), second.get(), first.get()}) {
    ASSERT_OK(draft->Append(kSomeArray, std::string(kChunkBytes, 'x')));
  }
  ASSERT_OK(database->Publish("first", "", {first.get()}, Database::IfPresent::kKeep));
  ASSERT_OK(database->Publish("second", "", {second.get()}, Database::IfPresent::kKeep));
  ASSERT_OK(database->Remove({"first"}));
  EXPECT_NEAR(database->Sizes()["blobs"], kChunkBytes, 1000);
}

TEST_F(DatabaseTest, OpeningRemovesABlobFileThatWasCutShort) {
  Publish("key", std::string(kChunkBytes, 'x'));
  database.reset();
  std::ofstream(folder + "/000003.blob") << "half a flush";
  Reopen();
  EXPECT_EQ(BlobFiles(), 1U);
  EXPECT_EQ(StoredBlocks().size(), kChunkBytes);
}

TEST_F(DatabaseTest, AKillKeepsWhatWasPublishedAndNothingElse) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // The child runs this test from its start, and must use its parent's folder.
  setenv("CLEAVE_KILLED_STORE", folder.c_str(), /*overwrite=*/0);
  database.reset();
  const auto write_and_die = [&] {
    std::filesystem::remove_all(std::exchange(folder, std::getenv("CLEAVE_KILLED_STORE")));
    Reopen();
    const auto unfinished = database->NewDraft().value();
    ASSERT_OK(unfinished->Append(kSomeArray, std::string(kChunkBytes, 'x')));
    Publish("key", "kept");
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(write_and_die(), testing::KilledBySignal(SIGKILL), "");
  unsetenv("CLEAVE_KILLED_STORE");
  Reopen();
  EXPECT_EQ(Snapshot(*database).Get("key").value().payload, "payload");
  EXPECT_TRUE(StoredBlocks() == "kept");
  EXPECT_EQ(database->NewDraft().value()->object(), 3);
}

TEST_F(DatabaseTest, RefusesAFolderThatIsInUseOrNotItsOwn) {
  const auto refused = [](const char* why) { return Fails(StatusCode::kFailedPrecondition, why); };
  EXPECT_THAT(Database::Open(folder).status(), refused("is in use by another store"));
  EXPECT_THAT(Database::Open(folder + "/CURRENT").status(), IsBadInput("cannot create"));
  SetFormat("3");
  EXPECT_THAT(Database::Open(folder).status(),
              refused("format '3', and this store reads format 2"));
  SetFormat(nullptr);
  EXPECT_THAT(Database::Open(folder).status(), refused("not a graph store"));
}

class LayoutTest : public StoreTest {
 protected:
  void SetUp() override {
    StoreTest::SetUp();
    ASSERT_OK(Import({{Vertices(Integers({1, 2, 3}))}}).status());
  }

  // Its owners, and then its rows.
  std::vector<int32_t> Read(const v1::LayoutKey& key) {
    std::vector<v1::ReadLayoutResponse> pieces;
    EXPECT_EQ(ReadLayout(*database, key, /*inherited=*/false, Into(pieces)), absl::OkStatus());
    std::string owners;
    std::string rows;
    for (const auto& piece : pieces) {
      owners += piece.chunk().owners();
      rows += piece.chunk().rows();
    }
    return Unpacked<int32_t>(owners + rows);
  }
};

TEST_F(LayoutTest, TheFirstOneStoredStaysWithItsVersion) {
  v1::LayoutKey key = Layout(2);
  EXPECT_FALSE(HasLayout(*database, key)->stored());
  ASSERT_OK(PutLayout(key, {1, 0, 1}, {1, 0, 0}));
  ASSERT_OK(PutLayout(key, {0, 0, 0}, {0, 1, 2}));
  Reopen();
  EXPECT_TRUE(HasLayout(*database, key)->stored());
  EXPECT_FALSE(HasLayout(*database, Layout(3))->stored());

  ASSERT_OK(Import({{Vertices(Integers({1}))}}).status());
  EXPECT_FALSE(HasLayout(*database, key)->stored());
  key.mutable_dataset()->set_version(1);
  EXPECT_THAT(Read(key), ElementsAre(1, 0, 1, 1, 0, 0));
  key.set_method("metis");
  EXPECT_FALSE(HasLayout(*database, key)->stored());
}

TEST_F(LayoutTest, OnePartIsNeverStored) {
  EXPECT_THAT(Read(Layout(1)), ElementsAre(0, 0, 0, 0, 1, 2));
  ASSERT_OK(PutLayout(Layout(1), {0, 0, 0}, {0, 1, 2}));
  EXPECT_FALSE(HasLayout(*database, Layout(1))->stored());
  EXPECT_THAT(PutLayout(Layout(1), {0, 0, 0}, {1, 0, 2}), IsBadInput("stable-id order"));
}

TEST_F(LayoutTest, RefusesOneThatIsShortOrInconsistent) {
  EXPECT_THAT(PutLayout(Layout(2), {0, 1, 0}, {0, 0}), IsBadInput("3 owners and 2 rows for 3"));
  EXPECT_THAT(PutLayout(Layout(2), {0, 1, 0, 1}, {0, 0, 1, 1}), IsBadInput("4 owners"));
  EXPECT_THAT(PutLayout(Layout(2), {0, 2, 0}, {0, 0, 1}), IsBadInput("vertex 1 to part 2 of 2"));
  EXPECT_THAT(PutLayout(Layout(2), {0, 1, 0}, {0, 0, 0}), IsBadInput("vertex 2 row 0"));
  EXPECT_THAT(PutLayout(Layout(2), {0, 1, 0}, {0, 1, 1}), IsBadInput("vertex 1 row 1"));
  EXPECT_THAT(PutLayout(Layout(0), {}, {}), IsBadInput("not 0"));
  EXPECT_FALSE(HasLayout(*database, Layout(2))->stored());
}

TEST_F(LayoutTest, RefusesASelectionOfWhatDoesNotExist) {
  const auto select = [&](const v1::Selection& selection) {
    return Select(Snapshot(*database), selection).status();
  };
  EXPECT_THAT(select(Part(Layout(2))), IsNotFound("no 'hash' layout of 2 parts"));
  EXPECT_THAT(select(Part(Layout(1, "other"))), IsNotFound("no dataset 'other'"));
  EXPECT_THAT(select(Part(Layout(1), 1)), IsBadInput("no part 1"));
  EXPECT_THAT(select(Part(Layout(1), 0, 1)), IsBadInput("no vertex type 1"));
}

class ResultsTest : public StoreTest {
 protected:
  struct Downloaded {
    std::string model;
    std::string report;
    std::vector<std::string> ids;
    std::vector<float> logits;
  };

  void SetUp() override {
    StoreTest::SetUp();
    results = std::make_unique<Results>(*database, attempts);
    ASSERT_OK(attempts.Hold(Attempt(1).attempt()));
    ImportTwoClasses(Texts({"7", "9007199254740993", "007"}));
  }

  void TearDown() override {
    results.reset();
    StoreTest::TearDown();
  }

  void ImportTwoClasses(const v1::ValueColumn& ids) {
    Input input{{Vertices(ids)}};
    std::vector<int64_t> labels(input.vertices[0].rows());
    labels[0] = 1;
    *input.vertices[0].mutable_labels() = Integers(labels);
    ASSERT_OK(Import(input).status());
  }

  static v1::CommitResultsRequest Attempt(int64_t number) {
    v1::CommitResultsRequest request;
    request.mutable_attempt()->set_job_id("job");
    request.mutable_attempt()->set_number(number);
    request.mutable_dataset()->set_name("graph");
    return request;
  }

  // Vertex v's logits are v and the attempt's number.
  static std::vector<v1::WriteResultsRequest> Share(int64_t attempt, int rank,
                                                    const std::vector<int64_t>& vertices) {
    std::vector<v1::WriteResultsRequest> messages(2);
    *messages[0].mutable_attempt() = Attempt(attempt).attempt();
    *messages[0].mutable_dataset() = Attempt(attempt).dataset();
    messages[0].set_rank(rank);
    if (rank == 0) {
      messages[0].set_model("wei");
      messages[1].set_model("ghts");
      messages[1].set_report("{}");
    }
    std::vector<float> logits;
    for (const int64_t vertex : vertices) {
      logits.push_back(vertex);
      logits.push_back(attempt);
    }
    messages[0].set_vertices(Packed(vertices));
    messages[1].set_logits(Packed(logits));
    return messages;
  }

  absl::Status Write(int64_t attempt, int rank, const std::vector<int64_t>& vertices) {
    return results->Write(Replay(Share(attempt, rank, vertices)));
  }

  absl::StatusOr<Downloaded> Download() {
    std::vector<v1::DownloadResultsResponse> pieces;
    CLEAVE_RETURN_IF_ERROR(results->Download("job", Into(pieces)));
    EXPECT_TRUE(pieces.front().has_dataset());
    EXPECT_TRUE(std::ranges::is_sorted(pieces, {}, &v1::DownloadResultsResponse::part_case));
    Downloaded all;
    for (const auto& piece : pieces) {
      EXPECT_LE(piece.ByteSizeLong(), kChunkBytes + 128);
      all.model += piece.model();
      all.report += piece.report();
      const std::vector<std::string> ids = Strings(piece.predictions().ids());
      EXPECT_EQ(std::ssize(ids), piece.predictions().rows());
      all.ids.insert(all.ids.end(), ids.begin(), ids.end());
      CLEAVE_RETURN_IF_ERROR(AppendBytes(piece.predictions().logits(), all.logits));
    }
    return all;
  }

  HeldAttempts attempts;
  std::unique_ptr<Results> results;
};

TEST_F(ResultsTest, ComeBackUnderTheUsersIdsOnceCommitted) {
  ASSERT_OK(Write(1, 2, {}));
  ASSERT_OK(Write(1, 1, {2, 0}));
  ASSERT_OK(Write(1, 0, {1, 2}));
  EXPECT_THAT(Download().status(), IsNotFound("job 'job' has no results"));
  ASSERT_OK(results->Commit(Attempt(1)));
  ASSERT_OK(results->Commit(Attempt(1)));
  ImportTwoClasses(Integers({1, 2}));
  ASSERT_OK(DeleteDataset(*database, "graph"));
  results.reset();
  Reopen();
  results = std::make_unique<Results>(*database, attempts);

  const Downloaded all = Download().value();
  EXPECT_EQ(all.model, "weights");
  EXPECT_EQ(all.report, "{}");
  EXPECT_THAT(all.ids, ElementsAre("007", "7", "9007199254740993"));
  EXPECT_THAT(all.logits, ElementsAre(0, 1, 1, 1, 2, 1));
  ASSERT_OK(results->Delete("job"));
  EXPECT_THAT(results->Delete("job"), IsNotFound("has no results"));
  EXPECT_THAT(StoredBlocks(1, 7), IsEmpty());
}

TEST_F(ResultsTest, ManyShuffledRowsMergeInOrderOfId) {
  constexpr int64_t kCount = 300'000;
  constexpr int64_t kFirstId = (int64_t{1} << 53) + 1;
  std::vector<int64_t> vertices = Sequence(kCount);
  std::ranges::shuffle(vertices, std::mt19937(1));
  std::vector<int64_t> ids = vertices;
  for (int64_t& id : ids) id += kFirstId;
  ImportTwoClasses(Integers(ids));
  ASSERT_OK(Write(1, 0, {vertices.begin(), vertices.begin() + 1000}));
  ASSERT_OK(Write(1, 1, {vertices.begin() + 1000, vertices.end()}));
  ASSERT_OK(results->Commit(Attempt(1)));
  const Downloaded all = Download().value();
  ASSERT_EQ(std::ssize(all.ids), kCount);
  for (int64_t vertex = 0; vertex < kCount; ++vertex) {
    ASSERT_EQ(all.ids[vertex], std::to_string(kFirstId + vertex));
    ASSERT_EQ(all.logits[2 * vertex], vertex);
  }
}

TEST_F(ResultsTest, RowsThatArePromisedToAscendAreHeldToIt) {
  constexpr int64_t kCount = 50'000;
  ImportTwoClasses(Integers(Sequence(kCount)));
  const auto write = [&](int rank, const std::vector<int64_t>& vertices) {
    auto messages = Share(1, rank, vertices);
    messages[0].set_ascending(true);
    return results->Write(Replay(messages));
  };
  EXPECT_THAT(write(0, {0, 2, 1}), IsBadInput("name 1 after 2"));
  EXPECT_THAT(write(0, {2, 2}), IsBadInput("name 2 after 2"));
  std::array<std::vector<int64_t>, 2> shares;
  for (int64_t vertex = 0; vertex < kCount; ++vertex) shares[vertex % 3 == 0].push_back(vertex);
  ASSERT_OK(write(0, shares[0]));
  ASSERT_OK(write(1, shares[1]));
  ASSERT_OK(results->Commit(Attempt(1)));
  const Downloaded all = Download().value();
  ASSERT_EQ(std::ssize(all.ids), kCount);
  for (int64_t vertex = 0; vertex < kCount; ++vertex) ASSERT_EQ(all.logits[2 * vertex], vertex);
}

TEST_F(ResultsTest, ALaterAttemptReplacesAnEarlierOne) {
  ASSERT_OK(Write(1, 0, {}));
  ASSERT_OK(results->Commit(Attempt(1)));
  EXPECT_THAT(Download().value().ids, IsEmpty());
  ASSERT_OK(attempts.Hold(Attempt(2).attempt()));
  ASSERT_OK(Write(2, 0, {0, 1, 2}));
  ASSERT_OK(results->Commit(Attempt(2)));
  results->Discard(Attempt(1).attempt());
  EXPECT_THAT(Download().value().logits, ElementsAre(0, 2, 1, 2, 2, 2));
  EXPECT_THAT(StoredBlocks(2, 2), IsEmpty());
}

TEST_F(ResultsTest, DiscardingLeavesNothingEvenOfASlowRank) {
  ASSERT_OK(Write(1, 0, {0}));
  attempts.Release(Attempt(1).attempt());
  results->Discard(Attempt(1).attempt());
  EXPECT_THAT(Write(1, 1, {1, 2}), Fails(StatusCode::kAborted, "is over"));
  EXPECT_THAT(results->Commit(Attempt(1)), Fails(StatusCode::kAborted, "is over"));
  EXPECT_THAT(Download().status(), IsNotFound("has no results"));
  EXPECT_THAT(StoredBlocks(2), IsEmpty());
}

TEST_F(ResultsTest, RefusesSharesThatAreWrongOrIncomplete) {
  EXPECT_THAT(Write(1, 0, {3}), IsBadInput("vertex 3 of 3"));
  EXPECT_THAT(Write(1, 0, {1, 1}), IsBadInput("vertex 1 twice"));
  auto messages = Share(1, 0, {1});
  EXPECT_EQ(results->Write(Replay(messages, absl::CancelledError())), absl::CancelledError());
  messages.pop_back();
  EXPECT_THAT(results->Write(Replay(messages)), IsBadInput("0 bytes of logits for 1 vertices"));
  EXPECT_THAT(results->Commit(Attempt(1)), Fails(StatusCode::kFailedPrecondition, "from rank 0"));
  ASSERT_OK(Write(1, 0, {1}));
  EXPECT_THAT(results->Commit(Attempt(1)), Fails(StatusCode::kFailedPrecondition, "only 1 of 3"));
}

}  // namespace
}  // namespace cleave::store
