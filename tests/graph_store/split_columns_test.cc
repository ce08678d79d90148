// Vertex types with several split columns, among which a reader chooses.

#include "graph_store/compaction/compaction.h"
#include "graph_store/survey/survey.h"
#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

class SplitColumnsTest : public StoreTest {
 protected:
  using Splits = std::vector<uint8_t>;

  static v1::VertexChunk WithSplits(const std::vector<int64_t>& ids,
                                    const std::vector<std::pair<std::string, Splits>>& columns) {
    v1::VertexChunk chunk = Vertices(Integers(ids));
    for (const auto& [name, splits] : columns) {
      *(chunk.split_names().empty() ? chunk.mutable_splits() : chunk.add_more_splits()) =
          Packed(splits);
      chunk.add_split_names(name);
    }
    return chunk;
  }

  // Each vertex's label is its id's last bit.
  static v1::VertexChunk Labelled(v1::VertexChunk chunk) {
    std::vector<int64_t> labels = Unpacked<int64_t>(chunk.ids().data());
    for (int64_t& label : labels) label %= 2;
    *chunk.mutable_labels() = Integers(labels);
    return chunk;
  }

  void SetUp() override {
    StoreTest::SetUp();
    ASSERT_OK(Import({{Labelled(WithSplits({2, 0, 1}, {{"one", {kTest, kTrain, kVal}},
                                                       {"two", {kTrain, kTrain, kTest}}}))}})
                  .status());
  }

  static v1::DatasetRef Choosing(const std::string& split) {
    v1::DatasetRef ref;
    ref.set_name("graph");
    ref.set_split(split);
    return ref;
  }

  Splits Read(const std::string& split) {
    v1::ReadVerticesRequest request;
    *request.mutable_dataset() = Choosing(split);
    std::vector<v1::ReadVerticesResponse> pieces;
    EXPECT_EQ(ReadVertices(*database, request, Into(pieces)), absl::OkStatus());
    return Joined<uint8_t>(pieces, &v1::ReadVerticesResponse::splits);
  }

  absl::StatusOr<v1::Dataset> Describe(const std::string& split) {
    CLEAVE_ASSIGN_OR_RETURN(const auto found, FindDataset(Snapshot(*database), Choosing(split)));
    return found.description;
  }
};

TEST_F(SplitColumnsTest, ReadsDescriptionsAndSurveysSeeTheChosenOne) {
  EXPECT_EQ(Read(""), (Splits{kTrain, kVal, kTest}));
  EXPECT_EQ(Read("one"), Read(""));
  EXPECT_EQ(Read("two"), (Splits{kTrain, kTest, kTrain}));
  const v1::Dataset two = Describe("two").value();
  EXPECT_EQ(two.ref().split(), "two");
  EXPECT_EQ(two.vertex_types(0).splits().train(), 2);
  EXPECT_EQ(two.vertex_types(0).split_columns(0).splits().train(), 1);
  EXPECT_EQ(Describe("").value().vertex_types(0).splits().train(), 1);
  EXPECT_THAT(Describe("three").status(),
              IsBadInput("no split column 'three'; it has 'one', 'two'"));

  v1::SurveyDatasetRequest request;
  *request.mutable_dataset() = two.ref();
  v1::SurveyDatasetResponse found;
  ASSERT_OK(SurveyDataset(*database, request, found));
  EXPECT_THAT(found.train_counts(), testing::ElementsAre(2, 0));
  EXPECT_THAT(found.val_counts(), testing::ElementsAre(0, 0));
}

TEST_F(SplitColumnsTest, ChunksOfOnlyLabelsGiveThemByName) {
  Input input{{Labelled(Vertices(Integers({0, 1}))),
               WithSplits({1}, {{"one", {kVal}}, {"two", {kTrain}}}),
               WithSplits({0, 1}, {{"two", {kTest, kNoSplit}}, {"one", {kTrain, kVal}}})}};
  input.vertices[1].set_only_labels(true);
  input.vertices[2].set_only_labels(true);
  EXPECT_FALSE(Import(input).value().vertex_types(0).split_generated());
  EXPECT_EQ(Read("one"), (Splits{kTrain, kVal}));
  EXPECT_EQ(Read("two"), (Splits{kTest, kTrain}));

  input.vertices[1].set_more_splits(0, Packed<uint8_t>({kTrain, kTrain}));
  EXPECT_THAT(Import(input).status(), IsBadInput("column two: malformed chunk"));
  input.vertices[1].set_more_splits(0, Packed<uint8_t>({kTrain}));
  input.vertices[2].set_splits(Packed<uint8_t>({kTest, kTest}));
  EXPECT_THAT(Import(input).status(), IsBadInput("'1' is in another split already"));
  input.vertices[1].set_split_names(1, "one");
  EXPECT_THAT(Import(input).status(), IsBadInput("two split columns have this name"));
  input.vertices[1].clear_more_splits();
  EXPECT_THAT(Import(input).status(), IsBadInput("2 names for 1 split columns"));
}

TEST_F(SplitColumnsTest, TheySurviveAppendsAndCompaction) {
  v1::VertexChunk leaving = Vertices(Integers({0}));
  leaving.set_remove(true);
  const v1::VertexChunk coming =
      Labelled(WithSplits({9, 8}, {{"two", {kVal, kTest}}, {"one", {kTrain, kNoSplit}}}));
  ASSERT_OK(Import({.vertices = {leaving, coming}, .append = true}).status());
  ASSERT_OK(Import({.vertices = {WithSplits({1}, {{"two", {kVal}}})}, .append = true}).status());
  v1::CompactDatasetRequest compaction;
  compaction.set_name("graph");
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(Read("one"), (Splits{kNoSplit, kVal, kTest, kNoSplit, kTrain}));
    EXPECT_EQ(Read("two"), (Splits{kNoSplit, kVal, kTrain, kTest, kVal}));
    EXPECT_EQ(Describe("two").value().vertex_types(0).splits().val(), 2);
    ASSERT_OK(CompactDataset(*database, compaction).status());
  }
  EXPECT_THAT(Import({.vertices = {WithSplits({1}, {{"three", {kVal}}})}, .append = true}).status(),
              IsBadInput("adds no split column, and the dataset has only 'one', 'two'"));
}

TEST_F(SplitColumnsTest, EachHasItsOwnLayouts) {
  const auto key_of = [](const std::string& split, const std::string& method) {
    v1::LayoutKey key = Layout(2);
    *key.mutable_dataset() = Choosing(split);
    key.set_method(method);
    return key;
  };
  ASSERT_OK(PutLayout(key_of("", "presample"), {0, 0, 1}, {0, 1, 0}));
  ASSERT_OK(PutLayout(key_of("two", "metis"), {0, 0, 1}, {0, 1, 0}));
  ASSERT_OK(PutLayout(key_of("two", "embedpart:job"), {0, 0, 1}, {0, 1, 0}));
  EXPECT_TRUE(HasLayout(*database, key_of("one", "presample"))->stored());
  EXPECT_FALSE(HasLayout(*database, key_of("two", "presample"))->stored());
  EXPECT_TRUE(HasLayout(*database, key_of("two", "metis"))->stored());
  EXPECT_FALSE(HasLayout(*database, key_of("", "metis"))->stored());
  EXPECT_TRUE(HasLayout(*database, key_of("", "embedpart:job"))->stored());
  ASSERT_OK(Import({.vertices = {Vertices(Integers({5}))}, .append = true}).status());
  EXPECT_TRUE(HasLayout(*database, key_of("two", "metis"))->inherited());
  EXPECT_FALSE(HasLayout(*database, key_of("", "metis"))->inherited());
}

}  // namespace
}  // namespace cleave::store
