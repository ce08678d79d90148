// What predictions ask of the store: previews of appends, and lookups of ids.

#include <random>

#include "graph_store/id_pages.h"
#include "graph_store/id_reader.h"
#include "graph_store/ids.h"
#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

class ServingReadsTest : public StoreTest {
 protected:
  static v1::PreviewAppendRequest EdgeAdded(const std::string& source,
                                            const std::string& destination) {
    v1::PreviewAppendRequest request;
    request.mutable_dataset()->set_name("graph");
    *request.add_changes()->mutable_edges() = Edges(Texts({source}), Texts({destination}));
    return request;
  }

  absl::StatusOr<std::vector<int64_t>> Find(const v1::DatasetRef& version,
                                            const std::vector<std::string>& ids) {
    v1::FindVerticesRequest request;
    *request.mutable_dataset() = version;
    request.mutable_ids()->Assign(ids.begin(), ids.end());
    v1::FindVerticesResponse found;
    CLEAVE_RETURN_IF_ERROR(FindVertices(*database, request, found));
    return std::vector<int64_t>(found.vertices().begin(), found.vertices().end());
  }

  std::vector<int64_t> Sources(const v1::DatasetRef& version) {
    v1::LayoutKey layout = Layout(1);
    *layout.mutable_dataset() = version;
    return Joined<int64_t>(Topology(Part(layout)), &TopologyPiece::sources);
  }
};

TEST_F(ServingReadsTest, PreviewsAreReadApartAndLeaveNothing) {
  const v1::DatasetRef stored =
      Import({.edges = {Edges(Texts({"a"}), Texts({"b"}))}}).value().ref();
  const std::string blocks = StoredBlocks();
  v1::DatasetRef first;
  const auto read_both = [&](const v1::PreviewAppendResponse& second) {
    EXPECT_THAT(Sources(stored), testing::ElementsAre(0));
    EXPECT_THAT(Sources(first), testing::ElementsAre(2, 0));
    EXPECT_THAT(Sources(second.dataset().ref()), testing::ElementsAre(0, 2));
    EXPECT_THAT(Find(first, {"c"}).value(), testing::ElementsAre(2));
    EXPECT_THAT(Find(second.dataset().ref(), {"c"}).status(), IsNotFound("'c'"));
    EXPECT_EQ(FindDataset(Snapshot(*database), "graph")->description.ref().version(), 1);
    return absl::OkStatus();
  };
  const auto make_another = [&](const v1::PreviewAppendResponse& preview) {
    first = preview.dataset().ref();
    return PreviewAppend(*database, EdgeAdded("d", "b"), read_both);
  };
  ASSERT_OK(PreviewAppend(*database, EdgeAdded("c", "a"), make_another));
  EXPECT_THAT(Find(first, {"a"}).status(), IsNotFound("has no version"));
  EXPECT_EQ(StoredBlocks(), blocks);
  EXPECT_EQ(Import({.edges = {Edges(Texts({"c"}), Texts({"a"}))}, .append = true})->ref().version(),
            2);
}

TEST_F(ServingReadsTest, APreviewOutlivesItsDataset) {
  ASSERT_OK(Import({.edges = {Edges(Texts({"a"}), Texts({"b"}))}}).status());
  const auto delete_and_read = [&](const v1::PreviewAppendResponse& preview) {
    EXPECT_EQ(DeleteDataset(*database, "graph"), absl::OkStatus());
    EXPECT_THAT(Sources(preview.dataset().ref()), testing::ElementsAre(2, 0));
    return absl::OkStatus();
  };
  ASSERT_OK(PreviewAppend(*database, EdgeAdded("c", "a"), delete_and_read));
  EXPECT_EQ(StoredBlocks(), "");
}

TEST_F(ServingReadsTest, APreviewOfWhatHasBeenAppendedIsTheStoredVersion) {
  ASSERT_OK(Import({.edges = {Edges(Texts({"a"}), Texts({"b"}))}}).status());
  ASSERT_OK(Import({.edges = {Edges(Texts({"c"}), Texts({"a"}))}, .append = true}).status());
  std::vector<v1::PreviewAppendResponse> previews;
  ASSERT_OK(PreviewAppend(*database, EdgeAdded("c", "a"), Into(previews)));
  ASSERT_EQ(previews.size(), 1);
  EXPECT_TRUE(previews[0].repeated());
  EXPECT_EQ(previews[0].dataset().ref().version(), 2);
}

TEST_F(ServingReadsTest, IdsThatSpanPagesAreFoundWithACacheOfAnySize) {
  // Long ids, so that a few fill several pages and some lie across their ends.
  std::mt19937 random(0);
  std::vector<std::string> ids;
  for (int i = 1000; i < 1300; ++i)
    ids.push_back("v" + std::to_string(i) + std::string(9000 + random() % 999, 'x'));
  const v1::DatasetRef stored = Import({.vertices = {Vertices(Texts(ids))}}).value().ref();
  std::vector<int64_t> expected = Sequence(std::ssize(ids));
  std::ranges::shuffle(expected, random);
  std::vector<std::string> asked;
  asked.reserve(expected.size());
  for (const int64_t vertex : expected) asked.push_back(ids[vertex]);
  EXPECT_EQ(Find(stored, asked).value(), expected);
  EXPECT_THAT(Find(stored, {ids[0], "z", "a"}).status(), IsNotFound("'z'"));

  const Snapshot snapshot(*database);
  IdReader reader = IdReader::Open(snapshot, FindDataset(snapshot, stored).value(), 0).value();
  IdPages one_page(1);
  reader.CacheIn(one_page);
  for (const int64_t vertex : std::span(expected).first(10)) {
    EXPECT_EQ(reader.Find(ids[vertex]).value(), vertex);
  }
}

}  // namespace
}  // namespace cleave::store
