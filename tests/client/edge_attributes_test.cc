// The times, weights, types, labels and features that edges get from files as other programs save
// them.

#include "tests/client/npy.h"
#include "tests/client/read_rows.h"

namespace cleave {
namespace {

Rows WithTime(const std::string& time) {
  return ReadEdges("e.tsv", "src\tdst\ttime\n1\t2\t" + time);
}

TEST(EdgeTimes, ZonesAreReadAsDatabasesWriteThem) {
  for (const char* noon :
       {"2024-01-31 12:00:00 UTC", "2024-01-31 12:00:00.123456 UTC", "2024-01-31T12:00GMT",
        "2024-01-31 12:00:00 +0000 UTC", "2024-01-31 13:00:00 +01:00", "2024/01/31 07:00 -0500",
        "2024-01-31 13:00:00+01", "2024-01-31T12:00Z", "1706702400.75"}) {
    EXPECT_EQ(WithTime(noon).edges, Strings{"1>2 time=1706702400"}) << noon;
  }
}

TEST(EdgeTimes, WhatIsAmbiguousIsRefused) {
  ExpectBadInput(WithTime("2024-01-31 12:00:00 CST").status, "is not an integer or a time");
  ExpectBadInput(WithTime("2024-01-31-05").status, "is not an integer or a time");
  ExpectBadInput(WithTime("0.25").status, "multiply the column");
}

TEST(EdgeLists, KonectHasWeightsAndTimes) {
  EXPECT_EQ(ReadFiles({{"out.x", "% asym positive\n1 2 5 1400000000.5\n"}}).edges,
            Strings{"1>2 weight=5 time=1400000000"});
  ExpectBadInput(ReadFiles({{"out.x", "% sym dynamic\n1 2 -1 7\n"}}).status, "add and remove");
}

TEST(EdgeLists, NetworkxHasADictionaryOfAttributes) {
  const Rows rows = ReadFiles({{"g.edgelist",
                                "0 1 {}\n1 2 {'weight': 4}\n"
                                "2 3 {'note': \"it's, 'weight': 9\", 'at': (1, 2), "
                                "'weight': np.float64(0.5)}\n"}});
  EXPECT_EQ(rows.edges, (Strings{"0>1 weight=1", "1>2 weight=4", "2>3 weight=0.5"})) << rows.status;
  ASSERT_EQ(rows.notes.size(), 1);
  EXPECT_TRUE(rows.notes[0].ends_with("not used: the edges' 'at', 'note'")) << rows.notes[0];
  EXPECT_EQ(ReadFiles({{"g.edgelist", "New York\tb\t{'type': 'road', 'time': 3}\n"}}).edges,
            Strings{"New York>b road time=3"});
  ExpectBadInput(ReadFiles({{"g.edgelist", "New York b {'weight': 1}\n"}}).status,
                 "row 1: 'New York b {'weight': 1}' is not two ids");
}

Rows ReadOgb(Files files) {
  files.insert({{"raw/edge.csv", "0,1\n0,1\n1,2\n"},
                {"raw/num-edge-list.csv", "3"},
                {"raw/num-node-list.csv", "3"}});
  return ReadFiles(files);
}

TEST(OgbEdges, RelationsAreTypes) {
  const std::string relations = "0\n1\n0\n";
  EXPECT_EQ(ReadOgb({{"raw/edge_reltype.csv", relations}, {"split/s/test.csv", "0,1,1\n"}}).edges,
            (Strings{"0>1 0", "1>2 0", "0>1 1 test"}));
  ExpectBadInput(
      ReadOgb({{"raw/edge_reltype.csv", relations}, {"split/s/test.csv", "0,1\n"}}).status,
      "head, relation, tail");
}

TEST(OgbEdges, HeldOutEdgesFollowTheLastYear) {
  EXPECT_EQ(ReadOgb({{"raw/edge_year.csv", "2010\n2017\n2015\n"},
                     {"raw/edge_weight.csv", "1\n2\n3\n"},
                     {"split/time/valid.csv", "0,2\n"},
                     {"split/time/test.csv", "2,0\n"}})
                .edges,
            (Strings{"0>1 weight=1 time=2010", "0>1 weight=2 time=2017", "1>2 weight=3 time=2015",
                     "0>2 val time=2018", "2>0 test time=2019"}));
}

TEST(OgbEdges, AnAttributeHasARowForEachEdge) {
  ExpectBadInput(ReadOgb({{"raw/edge_year.csv", "1\n2\n"}}).status,
                 "edge_year.csv: has fewer rows");
  ExpectBadInput(ReadOgb({{"raw/edge_year.csv", "1\n2\n3\n4\n"}}).status, "has more rows");
}

TEST(OgbEdges, OtherAttributesAreFeaturesAndLabels) {
  Files files = {{"raw/edge-feat.csv", "1,2\n3,4\n5,6\n"},
                 {"raw/edge_cost.csv", "7\n8\n9\n"},
                 {"raw/edge-label.csv", "0\n-1\n2\n"}};
  const Rows rows = ReadOgb(files);
  EXPECT_EQ(rows.edges, (Strings{"0>1 label=0 feat=1,2", "0>1 feat=3,4", "1>2 label=2 feat=5,6"}));
  EXPECT_THAT(rows.notes, testing::Contains(testing::HasSubstr("not used: the edges' cost")));
  files["dataset.yaml"] = "graph: {file: ., edge_features: [cost]}";
  files["raw/edge-label.csv"] = "-3\n-1\n2\n";
  EXPECT_EQ(ReadOgb(files).edges.at(1), "0>1 label=-1 cost=8");
  files["raw/edge-label.csv"] = "0.5\n-1\n2\n";
  files["split/s/test.csv"] = "1,2\n2,0\n";
  EXPECT_EQ(ReadOgb(files).edges, (Strings{"0>1 value=0.5 cost=7", "0>1 value=-1 cost=8",
                                           "1>2 test value=2 cost=9", "2>0 test value=nan"}));
  files["raw/edge_cost.csv"] = "7\n8\n";
  ExpectBadInput(ReadOgb(files).status, "edge_cost.csv: has fewer rows");
}

TEST(OgbEdges, TypesMayHaveFeaturesOfDifferentWidths) {
  Files files = {{"raw/num-node-dict.csv", "a\n2\n"},
                 {"raw/triplet-type-list.csv", "a,x,a\na,y,a\n"},
                 {"raw/relations/a___x___a/edge-feat.csv", "1,2\n"},
                 {"raw/relations/a___y___a/edge-feat.csv", "3,4,5\n"}};
  for (const std::string folder : {"raw/relations/a___x___a/", "raw/relations/a___y___a/"}) {
    files.insert({{folder + "edge.csv", "0,1\n"}, {folder + "num-edge-list.csv", "1\n"}});
  }
  EXPECT_EQ(ReadFiles(files).edges, (Strings{"0>1 x x.feat=1,2", "0>1 y y.feat=3,4,5"}));
}

// The graph has the edges 0>1, 1>2 and 2>0. The test set has 2>0, labelled 0.
Rows ReadLabelledPairs(const std::vector<int64_t>& training) {
  return ReadFiles(
      {{"metadata.yaml",
        "graph: {nodes: [{num: 3}], edges: [{format: csv, path: e.csv}]}\n"
        "feature_data: [{domain: edge, name: x, path: x.npy}, {domain: edge, name: y, path: "
        "y.pt}]\n"
        "tasks:\n"
        "- train_set: [{data: [{name: seeds, path: s.npy}, {name: labels, path: l.npy}]}]\n"
        "  test_set: [{data: [{name: seeds, path: t.npy}, {name: labels, path: m.npy}]}]"},
       {"e.csv", "0,1\n1,2\n2,0\n"},
       {"x.npy", NpyOf("3,", {7, 8, 9})},
       {"s.npy", NpyOf("2, 2", training)},
       {"l.npy", NpyOf("2,", {1, 0})},
       {"t.npy", NpyOf("1, 2", {2, 0})},
       {"m.npy", NpyOf("1,", {0})}});
}

TEST(GraphBoltEdges, PairsLabelledZeroAreAClassIfTheyAreEdgesAndOtherwiseNegatives) {
  const Rows classes = ReadLabelledPairs({0, 1, 1, 2});
  EXPECT_EQ(classes.edges,
            (Strings{"0>1 train label=1 x=7", "1>2 train label=0 x=8", "2>0 test label=0 x=9"}));
  EXPECT_EQ(classes.notes, Strings{"not used: edge feature y (no .npy file)"});
  EXPECT_EQ(ReadLabelledPairs({0, 1, 0, 2}).edges, (Strings{"0>1 x=7", "1>2 x=8", "2>0 x=9"}));
}

TEST(DglEdges, HaveFeaturesAndAreSplitOnlyForTheirLabels) {
  Files files = {{"meta.yaml", "node_data: [{file_name: n.csv}]\nedge_data: [{file_name: e.csv}]"},
                 {"n.csv", "node_id\n0\n1\n"},
                 {"e.csv",
                  "src_id,dst_id,label,train_mask,test_mask,feat\n"
                  "0,1,0,True,False,\"1, 2\"\n1,0,-1,False,True,\"3, 4\"\n"}};
  EXPECT_EQ(ReadFiles(files).edges, (Strings{"0>1 train label=0 feat=1,2", "1>0 test feat=3,4"}));
  files["e.csv"] = "graph_id,src_id,dst_id,test_mask,cost\n0,0,1,True,5\n";
  EXPECT_EQ(ReadFiles(files).edges, Strings{"0>1 cost=5"});
}

}  // namespace
}  // namespace cleave
