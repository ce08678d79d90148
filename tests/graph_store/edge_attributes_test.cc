// Edges' labels, ids and features, through imports, appends and compaction.

#include <algorithm>

#include "common/columns/encoders.h"
#include "graph_store/compaction/compaction.h"
#include "graph_store/survey/survey.h"
#include "tests/graph_store/edge_rows.h"

namespace cleave::store {
namespace {

class EdgeAttributesTest : public StoreTest {
 protected:
  static constexpr int kFewVertices = 6;

  static Input GraphOf(std::vector<v1::EdgeChunk> edges, const std::string& name = "graph") {
    return {{Vertices(Integers(Sequence(kFewVertices)))}, std::move(edges), name};
  }

  // The edges 0 -> 1 and 1 -> 2, of a type that is also their file's name.
  static v1::EdgeChunk TwoEdges(const std::string& type = "") {
    v1::EdgeChunk chunk = Edges(Integers({0, 1}), Integers({1, 2}));
    chunk.set_type(type);
    if (!type.empty()) chunk.mutable_origin()->set_file(type + ".csv");
    return chunk;
  }

  static v1::EdgeChunk WithLabels(v1::EdgeChunk chunk, const std::vector<std::string>& labels) {
    chunk.mutable_attributes()->set_rows(chunk.rows());
    *chunk.mutable_attributes()->mutable_labels() = Texts(labels);
    return chunk;
  }

  static v1::EdgeChunk WithValues(v1::EdgeChunk chunk, const std::vector<float>& values) {
    chunk.mutable_attributes()->set_rows(chunk.rows());
    chunk.mutable_attributes()->add_value_names("rating");
    chunk.mutable_attributes()->set_values(Packed(values));
    return chunk;
  }

  static v1::EdgeChunk WithIds(v1::EdgeChunk chunk, const std::vector<std::string>& ids) {
    chunk.mutable_attributes()->set_rows(chunk.rows());
    *chunk.mutable_attributes()->mutable_ids() = Texts(ids);
    return chunk;
  }

  // What reading gives, in any order: a named type's reverses are all added, and of an unnamed
  // type's, as many as the other direction lacks. Which of those is left open.
  static std::vector<TestEdge> Expected(const std::vector<TestEdge>& given, bool undirected) {
    std::vector<TestEdge> edges;
    for (TestEdge edge : given) {
      if (edge.split == kTrain) edge.split = kNoSplit;
      edges.push_back(edge);
      std::swap(edge.source, edge.destination);
      edge.type = "rev_" + edge.type;
      edge.added = true;
      if (undirected) edges.push_back(edge);
    }
    return edges;
  }

  std::vector<float> Labels() {
    v1::ReadTopologyRequest request;
    *request.mutable_selection() = Part(Layout(1));
    request.set_with_labels(true);
    std::vector<TopologyPiece> pieces;
    EXPECT_EQ(ReadTopology(*database, request, Into(pieces)), absl::OkStatus());
    return Joined<float>(pieces, &TopologyPiece::labels);
  }

  // The encoders that a survey fits, and the rows that they give.
  std::string EncodedRows(const std::string& name) {
    v1::SurveyDatasetRequest survey;
    survey.mutable_dataset()->set_name(name);
    v1::SurveyDatasetResponse found;
    EXPECT_EQ(SurveyDataset(*database, survey, found), absl::OkStatus());
    v1::ReadEdgeFeaturesRequest request;
    *request.mutable_selection() = Part(Layout(1, name));
    *request.mutable_encoders() = found.encoders();
    std::string rows = found.encoders().edge_features().SerializeAsString();
    for (const bool held_out : {false, true}) {
      request.set_held_out(held_out);
      rows += ReadEdgeRows(*database, request).features();
    }
    return rows;
  }

  void ExpectAsAFreshImport(const EdgeFile& file, const std::vector<TestEdge>& edges) {
    const v1::Dataset fresh = Import(GraphOf({file.Of(edges)}, "fresh")).value();
    const v1::Dataset changed = FindDataset(Snapshot(*database), "graph").value().description;
    EXPECT_EQ(ReadTestEdges(*database), ReadTestEdges(*database, "fresh"));
    EXPECT_TRUE(EncodedRows("graph") == EncodedRows("fresh"));
    for (int type = 0; type < fresh.edge_types_size(); ++type) {
      const auto counts = [type](const v1::Dataset& dataset) {
        const v1::EdgeType& own = dataset.edge_types(type);
        return std::tuple(own.count(), own.reverses_added(), own.rows().count(),
                          own.rows().labelled(), own.rows().splits().SerializeAsString());
      };
      EXPECT_EQ(counts(changed), counts(fresh));
    }
  }

  void Compact(const std::vector<int64_t>& keep) {
    v1::CompactDatasetRequest request;
    request.set_name("graph");
    request.mutable_keep()->Assign(keep.begin(), keep.end());
    ASSERT_OK(CompactDataset(*database, request).status());
  }

  absl::Status AppendEdges(const v1::EdgeChunk& chunk) {
    return Import({.edges = {chunk}, .append = true}).status();
  }
};

EdgeFile EdgeFileNumber(unsigned seed) {
  return {.types = (seed & 1) != 0,
          .times = (seed & 2) != 0,
          .splits = (seed & 4) != 0,
          .ids = seed % 3 == 0,
          .undirected = (seed & 1) != 0 && seed != 1};
}

TEST_F(EdgeAttributesTest, ReadsGiveTheRowsBackWhateverTheirOrder) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    const EdgeFile file = EdgeFileNumber(seed);
    std::vector<TestEdge> edges = RandomTestEdges(random, file, 200, kFewVertices, {"b", "a", "c"});
    const v1::Dataset dataset = Import(GraphOf({file.Of(edges)})).value();
    std::vector<TestEdge> read = ReadTestEdges(*database);
    std::vector<TestEdge> expected = Expected(edges, file.undirected);
    std::sort(read.begin(), read.end());
    std::sort(expected.begin(), expected.end());
    EXPECT_EQ(read, expected) << seed;

    const v1::EdgeType& first = dataset.edge_types(0);
    std::erase_if(expected, [&](const TestEdge& edge) { return edge.type != first.name(); });
    EXPECT_EQ(first.has_ids(), file.ids);
    EXPECT_THAT(first.rows().classes(), testing::ElementsAre("a", "b", "c"));
    EXPECT_EQ(first.rows().count(), std::ssize(expected));
    std::erase_if(expected, [](const TestEdge& edge) { return edge.label.empty(); });
    EXPECT_EQ(first.rows().labelled(), std::ssize(expected));
    EXPECT_EQ(first.rows().splits().val(), std::ranges::count(expected, kVal, &TestEdge::split));

    const int64_t object = FindDataset(Snapshot(*database), "graph").value().object;
    std::ranges::shuffle(edges, random);
    const auto middle = edges.begin() + 70;
    ASSERT_OK(Import(GraphOf({file.Of({edges.begin(), middle}), file.Of({middle, edges.end()})}))
                  .status());
    EXPECT_TRUE(StoredBlocks(object, 1) == StoredBlocks(object + 1, 1)) << seed;
  }
}

TEST_F(EdgeAttributesTest, AnUndirectedFileKeepsEachDirectionsOwnAttributes) {
  const std::vector<TestEdge> edges = {{.source = 1, .destination = 0, .label = "a", .amount = 1},
                                       {.source = 0, .destination = 1, .label = "b", .amount = 2},
                                       {.source = 2, .destination = 3, .label = "c", .amount = 3}};
  const v1::Dataset dataset = Import(GraphOf({EdgeFile{.undirected = true}.Of(edges)})).value();
  const TestEdge reverse = {
      .source = 3, .destination = 2, .label = "c", .amount = 3, .added = true};
  EXPECT_THAT(ReadTestEdges(*database),
              testing::ElementsAre(edges[0], edges[1], reverse, edges[2]));
  EXPECT_EQ(dataset.edge_types(0).rows().count(), 3);
}

TEST_F(EdgeAttributesTest, HowACategoryIsSpelledDoesNotReorderParallelEdges) {
  const auto labels_with = [&](const std::string& suffix, const std::string& gap) {
    std::vector<TestEdge> edges;
    edges.reserve(30);
    for (int i = 0; i < 30; ++i) {
      edges.push_back({.label = std::to_string(i),
                       .colour = i % 6 == 0 ? gap : std::to_string(i % 6) + suffix});
    }
    EXPECT_TRUE(Import(GraphOf({EdgeFile().Of(edges)})).ok());
    return Labels();
  };
  EXPECT_EQ(labels_with("", ""), labels_with(".0", "NA"));
}

TEST_F(EdgeAttributesTest, FilesShareColumnsByNameAndHaveGapsInTheOthers) {
  v1::EdgeChunk paid = TwoEdges("paid");
  AddNumberColumn("fee", {1, 2}, paid);
  v1::EdgeChunk rated = WithIds(TwoEdges("rated"), {"x", "y"});
  AddNumberColumn("stars", {3, -40}, rated);
  AddNumberColumn("fee", {5, 6}, rated);
  for (const auto& files :
       {std::vector{paid, rated, TwoEdges("saw")}, {TwoEdges("saw"), rated, paid}}) {
    const v1::Dataset dataset = Import(GraphOf(files)).value();
    EXPECT_THAT(dataset.edge_features().feature_columns(), testing::ElementsAre("stars", "fee"));
    EXPECT_TRUE(dataset.edge_features().has_gaps());
    EXPECT_EQ(dataset.edge_features().largest_feature(), 40);
    EXPECT_FALSE(dataset.edge_types(0).has_rows());
    EXPECT_TRUE(dataset.edge_types(1).rows().text_ids());
    std::vector<std::string> ids;
    EXPECT_EQ(ReadEdgeRows(*database, {}, &ids).features(),
              Packed<float>({NAN, 1, 3, 5, NAN, NAN, NAN, 2, -40, 6, NAN, NAN}));
    EXPECT_THAT(ids, testing::ElementsAre("", "x", "", "", "y", ""));
  }
  v1::EdgeChunk owed = TwoEdges("owed");
  AddCategoryColumn("fee", {"low", "high"}, owed);
  EXPECT_THAT(
      Import(GraphOf({paid, owed})).status(),
      IsBadInput("owed.csv, row 2, column fee: it is a category here, but a number in paid.csv"));
}

TEST_F(EdgeAttributesTest, ColumnsAreJudgedAsVerticesAreOnTheRowsThatAreKept) {
  constexpr int kRows = 41;
  std::vector<int64_t> sources(kRows, 0);
  sources.back() = 99;
  v1::EdgeChunk chunk = Edges(Integers(sources), Integers(std::vector<int64_t>(kRows, 1)));
  chunk.set_unknown(v1::EdgeChunk::UNKNOWN_DROP);
  std::vector<float> row_numbers;
  std::vector<std::string> notes, unused(kRows);
  for (int row = 0; row < kRows; ++row) {
    row_numbers.push_back(row);
    notes.push_back("note number " + std::to_string(row));
  }
  row_numbers.back() = 1000.5;
  unused.back() = "dropped";
  AddNumberColumn("index", row_numbers, chunk);
  AddCategoryColumn("note", notes, chunk);
  AddCategoryColumn("unused", unused, chunk);
  const v1::VertexType features = Import(GraphOf({chunk})).value().edge_features();
  EXPECT_EQ(features.columns(0).left_out(), v1::Column::LEFT_OUT_IDENTIFIER);
  EXPECT_EQ(features.columns(1).kind(), v1::Column::KIND_TEXT);
  EXPECT_EQ(features.columns(2).left_out(), v1::Column::LEFT_OUT_EMPTY);
  EXPECT_EQ(features.largest_feature(), kRows - 2);
  EXPECT_THAT(Labels(), testing::IsEmpty());
}

TEST_F(EdgeAttributesTest, ValuesTakeWholeNumbersFromAFileOfClasses) {
  v1::EdgeChunk later = Edges(Integers({2, 3}), Integers({3, 4}));
  const v1::Dataset dataset =
      Import(GraphOf({WithLabels(later, {"4", ""}), WithValues(TwoEdges(), {-0.5, 2})})).value();
  EXPECT_THAT(dataset.edge_types(0).rows().value_names(), testing::ElementsAre("rating"));
  EXPECT_FALSE(dataset.edge_types(0).rows().binary_values());
  EXPECT_FALSE(dataset.has_edge_features());
  EXPECT_EQ(Packed(Labels()), Packed<float>({-0.5, 2, 4, NAN}));
  EXPECT_THAT(AppendEdges(WithLabels(later, {"4", "good"})),
              IsBadInput("row 3, column label: 'good' is not a number"));
}

TEST_F(EdgeAttributesTest, AnEdgeInNoSplitHasNoLabelBesideTrainingEdges) {
  v1::EdgeChunk chunk = WithValues(TwoEdges("rated"), {7, 8});
  chunk.set_undirected(true);
  chunk.set_splits(Packed<uint8_t>({kTrain, kNoSplit}));
  ASSERT_OK(Import(GraphOf({chunk})).status());
  EXPECT_EQ(Packed(Labels()), Packed<float>({7, 7, NAN, NAN}));
}

TEST_F(EdgeAttributesTest, RefusesBadAttributesByFileRowAndColumn) {
  const auto refusal = [&](std::vector<v1::EdgeChunk> chunks) {
    return Import(GraphOf(std::move(chunks))).status();
  };
  EXPECT_THAT(refusal({WithIds(TwoEdges(), {"1", ""})}),
              IsBadInput("edges.csv, row 3, column id: the id is missing"));
  EXPECT_THAT(refusal({TwoEdges(), WithIds(TwoEdges(), {"1", "2"})}),
              IsBadInput("edges.csv, row 2, column id: the id is missing, and the other edges"));
  EXPECT_THAT(refusal({WithValues(TwoEdges(), {1, INFINITY})}),
              IsBadInput("row 3, column rating: inf is not a finite"));
  EXPECT_THAT(refusal({WithValues(WithValues(TwoEdges(), {}), {1, 2, 3, 4})}),
              IsBadInput("at most one label"));
  EXPECT_THAT(refusal({WithLabels(TwoEdges(), {"1", "1.0"})}), IsBadInput("written in two ways"));
  v1::EdgeChunk chunk = TwoEdges();
  AddNumberColumn("fee", {1, -INFINITY}, chunk);
  EXPECT_THAT(refusal({chunk}), IsBadInput("edges.csv, row 3, column fee: -inf is not a finite"));
  chunk.mutable_attributes()->set_rows(1);
  EXPECT_THAT(refusal({chunk}), IsBadInput("2 edges have attributes for 1"));
}

TEST_F(EdgeAttributesTest, AnAppendAddsNoColumn) {
  ASSERT_OK(Import(GraphOf({TwoEdges()})).status());
  EXPECT_EQ(ReadEdgeRows(*database, {}).width(), 0);
  EXPECT_THAT(AppendEdges(WithLabels(TwoEdges(), {"", "a"})),
              IsBadInput("row 3, column label: the dataset's edges of this type have no labels"));
  EXPECT_THAT(AppendEdges(WithIds(TwoEdges(), {"1", "2"})), IsBadInput("have no ids"));
  v1::EdgeChunk chunk = TwoEdges();
  AddNumberColumn("fee", {1, 2}, chunk);
  EXPECT_THAT(AppendEdges(chunk), IsBadInput("'fee' is new"));
}

TEST_F(EdgeAttributesTest, RowsThatDifferOnlyInAttributesAreNoRepeat) {
  const auto repeats = [&](const std::string& label, const std::string& file) {
    Input input = GraphOf({WithLabels(TwoEdges(), {"a", label})});
    input.again = false;
    input.edges[0].mutable_attributes()->mutable_origin()->set_file(file);
    return ImportDataset(*database, Replay(input.Messages())).value().repeated();
  };
  EXPECT_FALSE(repeats("a", "one.csv"));
  EXPECT_TRUE(repeats("a", "renamed.csv"));
  EXPECT_FALSE(repeats("b", "one.csv"));
}

TEST_F(EdgeAttributesTest, AppendsAndCompactionsEqualAFreshImport) {
  for (const unsigned seed : {0, 3, 5, 6}) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const EdgeFile file = EdgeFileNumber(seed);
    std::vector<TestEdge> edges = RandomTestEdges(random, file, 120, kFewVertices, {"m", "t"});
    const int64_t imported = Import(GraphOf({file.Of(edges)})).value().ref().version();
    // Each new class sorts before some that are there.
    for (const char* name : {"p", "a", "c"}) {
      const TestEdge gone = edges[random() % edges.size()];
      v1::EdgeChunk removal = file.Of({gone});
      removal.set_remove(true);
      std::erase_if(edges, [&](const TestEdge& edge) {
        return std::tie(edge.source, edge.destination, edge.type, edge.time, edge.id) ==
               std::tie(gone.source, gone.destination, gone.type, gone.time, gone.id);
      });
      const auto more = RandomTestEdges(random, file, 60, kFewVertices, {name, "m"});
      edges.insert(edges.end(), more.begin(), more.end());
      ASSERT_OK(Import({.edges = {removal, file.Of(more)}, .append = true}).status());
    }
    ExpectAsAFreshImport(file, edges);
    Compact({imported});
    EXPECT_EQ(FindDataset(Snapshot(*database), "graph").value().layers.size(), 2U);
    ExpectAsAFreshImport(file, edges);

    v1::VertexChunk leaving = Vertices(Integers({2}));
    leaving.set_remove(true);
    ASSERT_OK(Import({.vertices = {leaving}, .append = true}).status());
    std::erase_if(edges,
                  [](const TestEdge& edge) { return edge.source == 2 || edge.destination == 2; });
    ExpectAsAFreshImport(file, edges);
    Compact({});
    Reopen();
    ExpectAsAFreshImport(file, edges);
  }
}

TEST_F(EdgeAttributesTest, RemovingByIdLeavesTheParallelEdges) {
  const EdgeFile file = {.ids = true, .undirected = true};
  const TestEdge stays = {.source = 1, .id = "8"};
  ASSERT_OK(Import(GraphOf({file.Of({{.source = 1, .id = "7"}, stays})})).status());
  v1::EdgeChunk removal = file.Of({{.source = 1, .id = "7"}});
  removal.set_remove(true);
  ASSERT_OK(AppendEdges(removal));
  EXPECT_THAT(ReadTestEdges(*database),
              testing::ElementsAre(stays, TestEdge{.destination = 1, .id = "8", .added = true}));
  EXPECT_THAT(AppendEdges(removal), IsBadInput("no such edge to remove"));
}

TEST_F(EdgeAttributesTest, ASmallBudgetChangesNoStoredByte) {
  std::mt19937 random(1);
  const EdgeFile file = {.splits = true, .ids = true, .undirected = true};
  // Two vertices have more edges each than that budget sorts in one piece.
  Input input = GraphOf({file.Of(RandomTestEdges(random, file, 70'000, 2, {"a", "b"}))});
  ASSERT_OK(Import(input).status());
  input.memory_bytes = 25 << 20;
  const int64_t count = Import(input).value().edge_types(0).count();
  EXPECT_TRUE(StoredBlocks(1, 1) == StoredBlocks(2, 1));
  EXPECT_EQ(std::ssize(ReadTestEdges(*database)), count);
}

TEST_F(EdgeAttributesTest, APartGetsTheEncodedRowsOfItsOwnEdges) {
  v1::EdgeChunk chunk = TwoEdges();
  AddNumberColumn("fee", {10, NAN}, chunk);
  const v1::Dataset dataset = Import(GraphOf({chunk})).value();
  ASSERT_OK(PutLayout(Layout(2), {0, 0, 1, 1, 1, 1}, {0, 1, 0, 1, 2, 3}));
  v1::ReadEdgeFeaturesRequest request;
  v1::Encoders& encoders = *request.mutable_encoders();
  encoders.add_vertex_types();
  EXPECT_FALSE(MatchEncoders(encoders, dataset).value().has_edge_features());
  v1::ColumnEncoder& fee = *encoders.mutable_edge_features()->add_columns();
  *fee.mutable_column() = dataset.edge_features().columns(0);
  v1::NumberScale& scale = *fee.add_numbers();
  scale.set_mean(4);
  scale.set_deviation(2);
  scale.set_flags_gaps(true);
  *request.mutable_selection() = Part(Layout(2), 0);
  EXPECT_EQ(ReadEdgeRows(*database, request).features(), Packed<float>({3, 0}));
  *request.mutable_selection() = Part(Layout(2), 1);
  EXPECT_EQ(ReadEdgeRows(*database, request).features(), Packed<float>({0, 1}));
  EXPECT_TRUE(MatchEncoders(encoders, dataset).value().has_edge_features());

  fee.mutable_column()->set_name("tip");
  const auto lacks = IsBadInput("needs the column 'tip', and the dataset's edges have only 'fee'");
  std::vector<v1::ReadEdgeFeaturesResponse> pieces;
  EXPECT_THAT(ReadEdgeFeatures(*database, request, Into(pieces)), lacks);
  EXPECT_THAT(MatchEncoders(encoders, dataset).status(), lacks);
  EXPECT_THAT(MatchEncoders(encoders, Import(GraphOf({TwoEdges()})).value()).status(),
              IsBadInput("the dataset's edges have no features"));
}

}  // namespace
}  // namespace cleave::store
