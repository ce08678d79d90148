// The ids, labels and features of edge tables, and tables with several split columns.

#include <google/protobuf/text_format.h>

#include "tests/client/npy.h"
#include "tests/client/read_rows.h"

namespace cleave {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Strings EdgesOf(const std::string& text, const std::string& keys = "") {
  const Rows rows = ReadEdges("e.csv", text, keys);
  EXPECT_EQ(rows.status, absl::OkStatus()) << text;
  return rows.edges;
}

// Reads `files` as changes to the dataset that `described` is the text form of.
Rows ReadChanges(const Files& files, const std::string& described) {
  const ScratchFolder folder;
  for (const auto& [name, bytes] : files) folder.Write(name, bytes);
  v1::Dataset dataset;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(described, &dataset));
  absl::StatusOr<DatasetFiles> opened = DatasetFiles::Open(folder.path(), {.of_changes = true});
  if (opened.ok()) opened->ConformTo(dataset);
  return ReadOpened(opened);
}

// "NAME=SPLIT" for each split of the chunk's first row.
Strings SplitsOf(const v1::ImportDatasetRequest& request) {
  const v1::VertexChunk& chunk = request.vertices();
  Strings splits;
  for (int i = 0; i < chunk.split_names_size(); ++i) {
    splits.push_back(chunk.split_names(i) + "=" +
                     SplitAt(i == 0 ? chunk.splits() : chunk.more_splits(i - 1), 0));
  }
  return splits;
}

TEST(EdgeTables, ColumnsAreReadAsAVertexTablesAre) {
  const std::string rows = "x,1.5,card,2024-01-31,\"[1, 2]\",007,no\n";
  const std::string names = "label,amount,way,day,emb,zip,why\n";
  const std::string keys = "kinds: {zip: category}, ignore: [why]";
  const Rows edges = ReadEdges("e.csv", "src,dst,id," + names + "1,2,e1," + rows, keys);
  const Rows vertices = ReadNodes("n.csv", "id," + names + "e1," + rows, keys);
  EXPECT_THAT(edges.edges,
              ElementsAre("1>2 id=e1 label=x amount=1.5 way=card day=1706659200 emb=1,2 zip=007"));
  v1::VertexChunk expected = vertices.chunks.at(0).vertices();
  expected.clear_origin();
  EXPECT_EQ(edges.chunks.at(0).edges().attributes().DebugString(), expected.DebugString());
  EXPECT_THAT(edges.notes, IsEmpty());
}

TEST(EdgeTables, TheManifestChoosesLabelsAndFeatures) {
  const std::string text = "src,dst,weight,stars,n\n1,2,3,-1,4\n";
  EXPECT_THAT(EdgesOf(text, "values: stars"), ElementsAre("1>2 weight=3 value=-1 n=4"));
  EXPECT_THAT(EdgesOf(text, "values: weight, features: []"), ElementsAre("1>2 value=3"));
  EXPECT_THAT(EdgesOf(text, "columns: {label: stars, id: n}, missing: [-1]"),
              ElementsAre("1>2 weight=3 id=4"));
  EXPECT_THAT(ReadEdges("e.csv", text, "values: n, columns: {weight: n}").notes,
              ElementsAre(HasSubstr("both the label and the weight")));
  EXPECT_THAT(ReadFiles({{"e.csv", text},
                         {"x.npy", NpyOf("1, 2", {7, 8})},
                         {"dataset.yaml", "edges: {file: e.csv, features: x.npy}"}})
                  .edges,
              ElementsAre("1>2 weight=3 features=7,8"));
  ExpectBadInput(ReadEdges("e.csv", text, "values: [stars, n]").status, "an edge has one value");
  ExpectBadInput(ReadEdges("e.csv", "src,dst,id\n1,2,\n").status, "'ignore: [id]'");
  ExpectBadInput(ReadEdges("e.csv", "src,dst,n\n1,2,3\n1,2,4\n1,2,x\n").status, "row 4, column n");
}

TEST(EdgeTables, BookkeepingIsNoFeature) {
  for (const auto& [text, keys] : std::vector<std::pair<std::string, std::string>>{
           {"src,dst\n1,2\n", ""},
           {",src,dst,\n0,1,2,x\n", ""},
           {"Unnamed: 0,src,dst,Unnamed: 3\n0,1,2,x\n", ""},
           {"src,dst,relationshipType,train_mask\n1,2,CITES,True\n", ""},
           {"src,dst,x,x\n1,2,3,4\n", ""},
           {"src,dst,fold\n1,2,train\n", ""},
           {"src,dst,type\n1,2,a\n", "type: b"},
           {"1 2 3 4 5\n", "columns: [src, dst, _, _, unused]"}}) {
    const Rows rows = ReadEdges("e.csv", text, keys);
    ASSERT_EQ(rows.chunks.size(), 1) << text << rows.status;
    EXPECT_FALSE(rows.chunks[0].edges().has_attributes()) << text;
  }
  EXPECT_THAT(ReadEdges("e.csv", "src,dst,relationshipType\n1,2,CITES\n").notes,
              ElementsAre(HasSubstr("not used: 'relationshipType'")));
  EXPECT_THAT(EdgesOf("src,dst,fold\n1,2,train\n", "kinds: {fold: category}"),
              ElementsAre("1>2 fold=train"));
}

TEST(EdgeTables, AFileSendsOnlyItsOwnFeatures) {
  EXPECT_THAT(ReadFiles({{"a.csv", "src,dst\n1,2\n"},
                         {"b.csv", "src,dst,x,y\n2,3,4,5\n"},
                         {"c.csv", "src,dst,y,x\n3,4,6,7\n"},
                         {"dataset.yaml",
                          "edges: [{file: [a.csv, b.csv]}, {file: c.csv, columns: {label: x}}]"}})
                  .edges,
              ElementsAre("1>2", "2>3 x=4 y=5", "3>4 label=7 y=6"));
}

TEST(EdgeTables, TypesShareAColumnUnlessItsKindsDiffer) {
  EXPECT_THAT(
      ReadFiles({{"a.csv", "src,dst,x,y\n1,2,3,4\n"},
                 {"b.csv", "src,dst,x,y\n1,2,red,5\n"},
                 {"dataset.yaml", "edges: [{file: a.csv, type: a}, {file: b.csv, type: b}]"}})
          .edges,
      ElementsAre("1>2 a a.x=3 y=4", "1>2 b b.x=red y=5"));
}

TEST(EdgeTables, AnAppendSendsWhatItsDatasetHas) {
  Files files = {{"e.csv", "src,dst,id,label,x\n1,2,9,1,007\n"},
                 {"dataset.yaml", "edges: {file: e.csv, type: b}"}};
  const Rows plain = ReadChanges(files, "edge_types {name: 'b'}");
  EXPECT_THAT(plain.edges, ElementsAre("1>2 b"));
  EXPECT_THAT(plain.notes, ElementsAre(HasSubstr("not used: 'id', 'label', 'x'")));
  const std::string full =
      "edge_types {name: 'b' has_ids: true rows {labelled: 1}} "
      "edge_features {columns {name: 'b.x' kind: KIND_CATEGORY}}";
  EXPECT_THAT(ReadChanges(files, full).edges, ElementsAre("1>2 b id=9 label=1 b.x=007"));
  files["dataset.yaml"] = "edges: {file: e.csv, type: b, remove: true}";
  const Rows removed = ReadChanges(files, full);
  EXPECT_THAT(removed.edges, ElementsAre("1>2 b id=9"));
  EXPECT_THAT(removed.notes, ElementsAre(HasSubstr("removes every edge with its ends")));
}

TEST(SplitColumns, AreFoundByNameAndContentOrListed) {
  const std::string text = "id,split10,Split_2,split3,a\n1,train,test,5,val\n";
  const Rows found = ReadNodes("n.csv", text);
  EXPECT_THAT(SplitsOf(found.chunks.at(0)), ElementsAre("Split_2=test", "split10=train"));
  EXPECT_THAT(found.FeatureColumns(), ElementsAre("split3", "a"));
  const Rows listed = ReadNodes("n.csv", text, "columns: {split: [a, split10]}");
  EXPECT_THAT(SplitsOf(listed.chunks.at(0)), ElementsAre("a=val", "split10=train"));
  EXPECT_THAT(listed.FeatureColumns(), ElementsAre("split3"));
  EXPECT_THAT(ReadNodes("n.csv", text, "columns: {split: split10}, ignore: [a]").vertices,
              ElementsAre("1||train|5"));
  ExpectBadInput(ReadNodes("n.csv", text, "columns: {split: [a, b]}").status, "no column 'b'");
  ExpectBadInput(ReadNodes("n.csv", "id,split0\n1,train\n2,tset\n3,val\n").status,
                 "row 3, column split0: 'tset' is not a split");
}

TEST(SplitColumns, MayBeInAFileOfTheirOwn) {
  const Rows rows = ReadFiles({{"n.csv", "id,split,x\n1,val,5\n"},
                               {"s.csv", "id,split0,split1\n1,train,test\n"},
                               {"dataset.yaml", "nodes: [{file: s.csv}, {file: n.csv}]"}});
  EXPECT_THAT(SplitsOf(rows.chunks.at(0)), ElementsAre("split=val", "split0=", "split1="));
  EXPECT_THAT(SplitsOf(rows.chunks.at(1)), ElementsAre("split=", "split0=train", "split1=test"));
  EXPECT_TRUE(rows.chunks.at(1).vertices().only_labels());
}

TEST(SplitColumns, AnAppendNamesOnlyThoseThatItHas) {
  const Rows rows = ReadChanges({{"nodes.csv", "id,split1\n1,test\n"}},
                                "vertex_types {split_columns {name: 'split0'} "
                                "split_columns {name: 'split1'}}");
  EXPECT_THAT(SplitsOf(rows.chunks.at(0)), ElementsAre("split1=test"));
}

TEST(SplitColumns, EdgesKeepTheOneThatIsAskedFor) {
  const ScratchFolder folder;
  folder.Write("edges.csv", "src,dst,split1,split0,random,x\n1,2,val,test,train,5\n");
  for (const auto& [wanted, split] : std::map<std::string, std::string>{
           {"", "test"}, {"split1", "val"}, {"random", "train"}, {"x", "test"}}) {
    const auto files = DatasetFiles::Open(folder.path(), {.split = wanted});
    EXPECT_THAT(ReadOpened(files).edges, ElementsAre("1>2 " + split + " x=5")) << wanted;
    EXPECT_EQ(EdgeSplitIn("a split by b\n" + files->fingerprint()), wanted == "x" ? "" : wanted);
  }
}

}  // namespace
}  // namespace cleave
