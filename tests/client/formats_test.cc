#include <random>

#include "tests/client/npy.h"
#include "tests/client/read_rows.h"

namespace cleave {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAreArray;

constexpr char kPattern[] = "%%MatrixMarket matrix coordinate pattern general\n";

Rows ReadGraph(const std::string& name, const std::string& bytes) {
  return ReadFiles({{name, bytes}}, name);
}

Files Ogb(Files changes = {}) {
  changes.merge(Files{{"raw/edge.csv", "0,1\n1,2\n"},
                      {"raw/num-node-list.csv", "3\n"},
                      {"raw/num-edge-list.csv", "2\n"}});
  return changes;
}

TEST(Formats, RandomGraphsReadAlikeFromEveryFormat) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int count = 2 + static_cast<int>(random() % 12);
    const std::string end = seed % 2 == 0 ? "\n" : "\r\n";
    std::map<std::pair<int, int>, int> weights;
    for (size_t edges = 1 + random() % 30; edges > 0; --edges) {
      const int one = 1 + static_cast<int>(random() % (count - 1));
      weights[{one, one + 1 + random() % (count - one)}] = 1 + static_cast<int>(random() % 9);
    }
    Strings weighted;
    Strings plain;
    Strings neighbors(count);
    std::string snap = "# A graph" + end;
    std::string mtx = absl::StrCat("%%MatrixMarket matrix coordinate integer symmetric", end, count,
                                   " ", count, " ", weights.size(), end);
    for (const auto& [ends, weight] : weights) {
      const auto [low, high] = ends;
      plain.push_back(absl::StrCat(low, ">", high));
      weighted.push_back(absl::StrCat(low, ">", high, " weight=", weight));
      absl::StrAppend(&snap, low, "\t", high, end);
      absl::StrAppend(&mtx, "  ", low, " ", high, "\t", weight, end, random() % 5 == 0 ? end : "");
      absl::StrAppend(&neighbors[low - 1], high, " ", weight, " ");
      absl::StrAppend(&neighbors[high - 1], low, " ", weight, " ");
    }
    const std::string metis = absl::StrCat("% c", end, count, " ", weights.size(), " 1", end,
                                           absl::StrJoin(neighbors, end), end);
    for (const Rows& rows : {ReadGraph("g.graph", metis), ReadGraph("g.mtx", mtx)}) {
      ASSERT_EQ(rows.status, absl::OkStatus());
      EXPECT_THAT(rows.edges, UnorderedElementsAreArray(weighted));
      EXPECT_EQ(rows.vertices.size(), count);
      EXPECT_EQ(rows.vertices.back(), absl::StrCat(count, "|||"));
      EXPECT_TRUE(rows.chunks.back().edges().undirected());
    }
    EXPECT_EQ(ReadGraph("g.txt", snap).edges, plain);
  }
}

TEST(Formats, AHugeClaimIsRefusedBeforeAnythingIsSent) {
  const std::vector<std::pair<Rows, std::string>> cases = {
      {ReadGraph("g.graph", "2000000000 1\n2\n1\n"), "claims 2000000000 vertices"},
      {ReadGraph("g.graph", "99999999999 1\n2\n1\n"), "from 0 to 2147483647"},
      {ReadGraph("g.mtx", absl::StrCat(kPattern, "2000000000 2000000000 1\n1 2\n")),
       "claims 2000000000"},
      {ReadGraph("g.mtx", absl::StrCat(kPattern, "2 2000000000 1\n1 2\n")), "claims 2000000000"},
      {ReadFiles(Ogb({{"raw/num-node-list.csv", "2000000000\n"}})), "claims 2000000000"},
      {ReadFiles({{"metadata.yaml", "graph: {nodes: [{num: 9e15}], edges: []}"}}), "the limit is"},
      {ReadFiles({{"metadata.yaml",
                   "graph: {nodes: [{num: 2}], edges: []}\n"
                   "feature_data: [{domain: node, name: feat, path: x.npy}]"},
                  {"x.npy", NpyOf("2, 4000000000000", {1})}}),
       "is cut short"},
      {ReadFiles({{"metadata.yaml",
                   "graph: {nodes: [{num: 1000000}]}\n"
                   "tasks: [{test_set: [{data: [{name: seeds, path: s.npy}, {name: labels, path: "
                   "l.npy}]}]}]"},
                  {"s.npy", NpyOf("1,", {0})},
                  {"l.npy", NpyOf("1, 256", std::vector<int64_t>(256))}}),
       "more than files of this size may describe"}};
  for (const auto& [rows, message] : cases) {
    ExpectBadInput(rows.status, message);
    EXPECT_THAT(rows.chunks, testing::IsEmpty());
  }
  ExpectBadInput(
      ReadGraph("g.mtx", absl::StrCat(kPattern, "2 2 9000000000000000000\n1 2\n")).status,
      "it has 1 of its 9000000000000000000 entries");
}

TEST(Metis, SaysWhatIsWrong) {
  for (const auto& [text, message] : std::map<std::string, std::string>{
           {"3 2\n2\n1 3\n", "is cut short"},
           {"2 1\n2\n1\n1\n", "row 4: is past the header's 2 vertices"},
           {"2 1\n0\n1\n", "row 2: a neighbour is '0'"},
           {"3 1\n2\n3\n\n", "is not symmetric"},
           {"2 1 1\n2 5\n1 6\n", "is not symmetric"},
           {"2 2\n2\n1\n", "must be 4 neighbours, but there are 2"},
           {"2 1 1\n2\n1\n", "the header's format"},
           {"2 1\n1\n2\n", "lists itself"}}) {
    ExpectBadInput(ReadGraph("g.graph", text).status, message);
  }
}

TEST(Metis, PassesOverVertexWeightsAndKeepsIsolatedVertices) {
  const Rows rows = ReadGraph("g.graph", "3 1 110 2\n9 8 7 3\n9 8 7\n9 8 7 1\n");
  EXPECT_THAT(rows.edges, ElementsAre("1>3"));
  EXPECT_THAT(rows.notes, ElementsAre(HasSubstr("sizes and weights")));
  EXPECT_EQ(ReadGraph("g.graph", "4 1\n2\n1").vertices.size(), 4);
}

TEST(MatrixMarket, ReadsEachSymmetryAndShape) {
  EXPECT_THAT(
      ReadGraph("g.mtx", "%%MatrixMarket matrix coordinate real skew-symmetric\n2 2 1\n2 1 .5\n")
          .edges,
      ElementsAre("1>2 weight=-0.5", "2>1 weight=0.5"));
  const Rows wide = ReadGraph("g.mtx", absl::StrCat(kPattern, "1 2 1\n1 2\n"));
  EXPECT_EQ(wide.vertices.size(), 3);
  EXPECT_EQ(wide.chunks.back().edges().from(), "row");
  ExpectBadInput(ReadGraph("g.mtx", "%%MatrixMarket matrix array real general\n1 1\n1\n").status,
                 "'coordinate'");
  ExpectBadInput(ReadGraph("g.mtx", "%%MatrixMarket matrix coordinate complex general\n").status,
                 "'complex'");
  ExpectBadInput(ReadGraph("g.mtx", absl::StrCat(kPattern, "2 2 1\n1 3\n")).status,
                 "row 3: the column is '3'");
}

TEST(Snap, TakesItsDirectionFromTheComments) {
  const auto undirected = [](const std::string& comment) {
    return ReadGraph("g.txt", comment + "\n1 2\n").chunks.at(0).edges().undirected();
  };
  EXPECT_TRUE(undirected("# Undirected graph: ../com-dblp.ungraph.txt"));
  EXPECT_FALSE(undirected("# Directed graph (each unordered pair of nodes is saved once)"));
  EXPECT_FALSE(undirected("#FromNodeId\tToNodeId"));
  EXPECT_THAT(ReadGraph("g.txt", "# Nodes: 2 Edges: 5\n1 2\n").notes,
              ElementsAre(HasSubstr("cut short")));
  ExpectBadInput(ReadGraph("g.txt", "1 2 1082040961\n").status, "columns: [src, dst, time]");
}

TEST(Snap, ReadsTheEdgeListsOfOtherPrograms) {
  for (const auto& [text, edge] :
       std::map<std::string, std::string>{{"source\ttarget\nann\tbob\n", "ann>bob"},
                                          {"u v\n1 2\n", "1>2"},
                                          {"1 2 {}\n", "1>2"},
                                          {"New York\tBoston\n", "New York>Boston"},
                                          {"% bip unweighted\n1 1\n", "1>1 edge"}}) {
    EXPECT_THAT(ReadGraph("g.txt", text).edges, ElementsAre(edge)) << text;
  }
  EXPECT_TRUE(ReadGraph("g.txt", "% sym unweighted\n1 2\n").chunks.at(0).edges().undirected());
  ExpectBadInput(ReadGraph("g.txt", "#ml #ai\ndata #ml\n").status, "could be a comment or a row");
  ExpectBadInput(ReadGraph("g.edges", "1,2,5\n").status, "a third could be");
}

TEST(MatrixMarket, ACommentNeedNotBeUtf8) {
  EXPECT_THAT(ReadGraph("g.mtx", absl::StrCat(kPattern, "% M\xfcller\n2 2 1\n1 2\n")).edges,
              ElementsAre("1>2"));
}

TEST(GraphBolt, HoldsOutTheGraphsCopiesOfTestEdgesAndTakesNoMaskAsAFeature) {
  const Rows rows = ReadFiles(
      {{"metadata.yaml",
        "graph: {nodes: [{num: 3}], edges: [{format: csv, path: e.csv}]}\nfeature_data:\n"
        "- {domain: node, name: x, path: x.npy}\n- {domain: node, name: train_mask, path: x.npy}\n"
        "tasks: [{test_set: [{data: [{name: seeds, path: t.npy}]}]}]"},
       {"e.csv", "0,1\n1,2\n"},
       {"x.npy", NpyOf("3,", {7, 8, 9})},
       {"t.npy", NpyOf("1, 2", {1, 2})}});
  EXPECT_THAT(rows.edges, ElementsAre("0>1", "1>2 test"));
  EXPECT_EQ(rows.vertices.at(0), "0|||7");
  EXPECT_THAT(rows.notes, ElementsAre(HasSubstr("train_mask"), HasSubstr("1 of its edges")));
}

TEST(Formats, AManifestGivesAGraphItsVertices) {
  const Rows rows = ReadFiles({{"dataset.yaml", "nodes: {file: n.csv}\ngraph: g.graph"},
                               {"n.csv", "id,label\n1,a\n2,b\n"},
                               {"g.graph", "2 1\n2\n1\n"}});
  EXPECT_THAT(rows.vertices, ElementsAre("1|a||", "2|b||"));
  EXPECT_THAT(rows.edges, ElementsAre("1>2"));
}

TEST(Ogb, ChoosesFeaturesAndASplit) {
  Files files = Ogb({{"raw/node-feat.csv", "1\n2\n3\n"},
                     {"raw/node_year.csv", "7\n8\n9\n"},
                     {"raw/node-label.csv", "4.0\nnan\n-1\n"},
                     {"raw/edge_feat.csv", "0\n1\n"},
                     {"split/a/train.csv", "0\n"},
                     {"split/b/valid.csv", "0\n2\n"}});
  ExpectBadInput(ReadFiles(files).status, "must be one of a, b, none");
  files["dataset.yaml"] = "graph: {file: ., split: b, features: [year, feat]}";
  EXPECT_THAT(ReadFiles(files).vertices, ElementsAre("0|4|val|7 1", "1|||8 2", "2||val|9 3"));
  files["dataset.yaml"] = "graph: {file: raw, split: a}";
  EXPECT_EQ(ReadFiles(files).vertices.at(0), "0|4|train|1");
  EXPECT_THAT(ReadFiles(files).notes, Contains(HasSubstr("not used: the vertices' year")));
  EXPECT_THAT(ReadFiles(files).edges, ElementsAre("0>1 feat=0", "1>2 feat=1"));
}

TEST(Ogb, HoldsOutTheEdgesOfASplitOfPairs) {
  EXPECT_THAT(ReadFiles(Ogb({{"split/t/train.csv", "0,1\n"}, {"split/t/test.csv", "2,0\n"}})).edges,
              ElementsAre("0>1", "1>2", "2>0 test"));
}

TEST(Ogb, SaysWhatIsWrong) {
  for (const auto& [files, message] : std::vector<std::pair<Files, std::string>>{
           {{{"raw/edge.csv", "0,1\n"}}, "has fewer rows than the 2 edges"},
           {{{"raw/edge.csv", "0,1\n1,3\n"}}, "row 2: 3 is not a vertex"},
           {{{"raw/node-feat.csv", "1\n2\n"}}, "has fewer rows than the 3 vertices"},
           {{{"raw/node-feat.csv", "1\n2\n3\n4\n"}}, "has more rows than the 3 vertices"},
           {{{"raw/node-feat.csv", "1,2\n2\n3\n"}}, "row 2: has 1 fields"},
           {{{"raw/num-node-list.csv", "3\n4\n"}}, "Cleave takes one graph"},
           {{{"split/t/train.csv", "1\n"}, {"split/t/test.csv", "1\n"}}, "in another split too"},
           {{{"split/t/train.pt", "\x80\x02"}}, "numpy.savetxt"}}) {
    ExpectBadInput(ReadFiles(Ogb(files)).status, message);
  }
}

TEST(Formats, NothingIsUnpickled) {
  ExpectBadInput(ReadGraph("data.pt", "\x80\x02").status, "cleave.import_dataset(data");
  ExpectBadInput(ReadFiles({{"processed/data.pt", "\x80\x02"}}).status,
                 "cleave.import_dataset(data");
  ExpectBadInput(ReadFiles({{"metadata.yaml",
                             "graph: {nodes: [{num: 2}], edges: []}\n"
                             "feature_data: [{domain: node, name: feat, path: x.pt}]"},
                            {"x.pt", "\x80\x02"}})
                     .status,
                 "torch.load(OLD).numpy()");
}

TEST(DglCsv, ReadsMasksAndRefusesSeveralGraphs) {
  Files files = {
      {"meta.yaml", "node_data: [{file_name: n.csv}]\nedge_data: [{file_name: e.csv}]"},
      {"e.csv", "src_id,dst_id\n0,1\n"},
      {"n.csv", "node_id,graph_id,train_mask,test_mask,age\n0,5,True,False,3\n1,5,False,True,4\n"}};
  EXPECT_THAT(ReadFiles(files).vertices, ElementsAre("0||train|3", "1||test|4"));
  files["n.csv"] = "node_id,feat,age\n0,\"1, 2\",3\n";
  EXPECT_THAT(ReadFiles(files).vertices, ElementsAre("0|||1 2"));
  EXPECT_THAT(ReadFiles(files).notes, ElementsAre(HasSubstr("not used: 'age'")));
  files["n.csv"] = "node_id,x,label\n0,\"1, 2\",-1\n";
  EXPECT_THAT(ReadFiles(files).vertices, ElementsAre("0|||1 2"));
  for (const auto& [label, width] : std::map<std::string, int>{{"0.5", 1}, {"\"1,0,1\"", 3}}) {
    files["n.csv"] = "node_id,label\n0," + label;
    EXPECT_EQ(ReadFiles(files).chunks.at(0).vertices().value_names_size(), width);
  }
  files["n.csv"] = "node_id,graph_id\n0,5\n1,6\n";
  ExpectBadInput(ReadFiles(files).status, "row 3, column graph_id: begins a second graph");
}

}  // namespace
}  // namespace cleave
