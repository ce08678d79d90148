// The list of edge columns, against the stored format and the protocol as they are documented.

#include "graph_store/edge_columns.h"

#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

class EdgeColumnsTest : public StoreTest {
 protected:
  // The edges 1 -> 0 and 2 -> 0 for training, and 0 -> 1 for testing.
  void ImportEveryColumn() {
    v1::EdgeChunk edges = Edges(Integers({1, 2, 0}), Integers({0, 0, 1}));
    *edges.mutable_types() = Texts({"a", "b", "b"});
    edges.set_weights(Packed<float>({0.5, 1.5, 2.5}));
    edges.set_times(Packed<int64_t>({10, 20, 30}));
    edges.set_splits(Packed<uint8_t>({kTrain, kTrain, kTest}));
    ASSERT_OK(Import({.edges = {edges}}).status());
  }

  template <typename T>
  std::vector<T> Stored(int array_number) {
    const Snapshot snapshot(*database);
    const int64_t object = FindDataset(snapshot, "graph").value().object;
    return snapshot.Open(object, {static_cast<Array>(array_number)}).ReadAll<T>().value();
  }
};

TEST(EdgeColumnListTest, EachIndexIsThePositionInTheList) {
  size_t position = 0;
  ForEachColumn(kStoredColumns, [&](const auto& column) { EXPECT_EQ(column.kIndex, position++); });
}

TEST(EdgeColumnListTest, AnAppendsChangeKeepsEveryColumn) {
  ForEachColumn(kStoredColumns, [](const auto& column) {
    InEdge edge;
    edge.*column.field = 3;
    EXPECT_FALSE(HaveEqualColumns(edge, InEdge()));
    EXPECT_TRUE(InEdge() < edge);
    EXPECT_TRUE(HaveEqualColumns(EdgeChange::Of(edge, /*removed=*/false).edge(), edge));
  });
}

TEST_F(EdgeColumnsTest, EachLiesInItsDocumentedArray) {
  ImportEveryColumn();
  EXPECT_THAT(Stored<int32_t>(12), testing::ElementsAre(0, 1));
  EXPECT_THAT(Stored<float>(13), testing::ElementsAre(0.5, 1.5));
  EXPECT_THAT(Stored<int64_t>(14), testing::ElementsAre(10, 20));
  EXPECT_THAT(Stored<uint8_t>(15), testing::ElementsAre(1, 1));
  EXPECT_THAT(Stored<int32_t>(22), testing::ElementsAre(1));
  EXPECT_THAT(Stored<float>(23), testing::ElementsAre(2.5));
  EXPECT_THAT(Stored<int64_t>(24), testing::ElementsAre(30));
  EXPECT_THAT(Stored<uint8_t>(25), testing::ElementsAre(3));
}

TEST_F(EdgeColumnsTest, AReadGetsOnlyTheValueColumnsThatItAsksFor) {
  ImportEveryColumn();
  v1::ReadTopologyRequest request;
  *request.mutable_selection() = Part(Layout(1));
  request.set_held_out(true);
  request.set_with_times(true);
  std::vector<v1::ReadTopologyResponse> messages;
  ASSERT_OK(ReadTopology(*database, request, Into(messages)));
  ASSERT_EQ(messages.size(), 1U);
  EXPECT_EQ(messages[0].edge_types(), Packed<int32_t>({1}));
  EXPECT_EQ(messages[0].times(), Packed<int64_t>({30}));
  EXPECT_EQ(messages[0].splits(), Packed<uint8_t>({kTest}));
  EXPECT_EQ(messages[0].weights(), "");
}

}  // namespace
}  // namespace cleave::store
