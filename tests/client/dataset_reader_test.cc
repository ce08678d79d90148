// Manifests, text files and NumPy arrays. arrow_files_test.cc has Parquet and gzip.

#include <limits>
#include <tuple>
#include <utility>

#include "common/rpc/bytes.h"
#include "tests/client/read_rows.h"

namespace cleave {
namespace {

using namespace std::string_literals;
using Cases = std::vector<std::pair<std::string, std::string>>;

TEST(TextFiles, FilesAsUsersSaveThemReadAsTheCleanOne) {
  for (const char* text : {
           "id,label,split,x,y\nJosé,a,train,0.5,1\n007,,val,2,-3\n",
           "\xef\xbb\xbfid,label,split,x,y\r\nJosé,a,train,0.5,1\r\n007,,val,2,-3",
           "id,label,split,x,y\rJosé,a,train,0.5,1\r007,,val,2,-3\r",
           "id,label,split,x,y\r\r\nJosé,a,train,0.5,1\r\r\n007,,val,2,-3\r\r\n",
           " ID , Label,SPLIT,x,y \nJosé, a , Train,+.5, 1.0\n007,,valid,2e0,-3\n",
           "\n# note\nid,label,split,x,y\n\nJosé,a,train,0.5,1\n,,,,\n# more\n007,,val,2,-3\n \n",
           "sep=;\nid;label;split;x;y\nJosé;a;train;0,5;1\n007;;val;2;-3\n",
           "id\tlabel\tsplit\tx\ty\nJosé\ta\ttrain\t0.5\t1\n007\t\tval\t2\t-3\n",
           "id  label split x y\n José a  train 0.5\t1 \n007 \"\" val 2 -3\n",
           "\"id\", \"label\",split,x,y\n\"José\",\"a\" ,train,\"0.5\",1\n007,\"\",val,2,-3\n",
           ",id,label,split,x,y\n0,José,a,train,0.5,1\n1,007,,val,2,-3\n",
           "Unnamed: 0,id,label,split,x,y,\n0,José,a,train,0.5,TRUE,\n1,007,,val,2,-3,\n",
           "x,title,split,id,y,day,label\n0.5,\"a,\nb\",train,José,1,2020-01-02,a\n2,,val,007,-3,,",
           "id,label,split,Features\nJosé,a,train,\"[0.5, 1]\"\n007,,val,\"[ 2.\n -3.]\"\n",
       }) {
    const Rows rows = ReadNodes("n.csv", text);
    ASSERT_EQ(rows.status, absl::OkStatus()) << text;
    EXPECT_EQ(rows.vertices, (Strings{"José|a|train|0.5 1", "007||val|2 -3"})) << text;
  }
}

TEST(TextFiles, IdsAreSentAsWritten) {
  const Rows rows = ReadNodes(
      "n.csv", "id\nNA\nnull\n7\n007\n9007199254740993\n1e3\n#tag\nNew York\n\" a\"\"b,\"\n5\"\n");
  EXPECT_EQ(rows.vertices, (Strings{"NA|||", "null|||", "7|||", "007|||", "9007199254740993|||",
                                    "1e3|||", "#tag|||", "New York|||", " a\"b,|||", "5\"|||"}));
  EXPECT_EQ(rows.chunks.at(0).vertices().ids().kind(), v1::ValueColumn::KIND_UNTYPED);
}

TEST(TextFiles, RowNumbersAreLines) {
  const Rows rows = ReadNodes("n.csv", "# note\nid,title\n1,a\n2,\"b\n\nb\"\n3,c\n\n4,d\r\n5,e\n");
  EXPECT_EQ(rows.vertex_row_numbers, (std::vector<int64_t>{3, 4, 7, 9, 10}));
}

TEST(TextFiles, BadVerticesNameTheRowAndColumn) {
  for (const auto& [text, message] : Cases{
           {"id,x\n1,1\n\n2,oops\n", "n.csv, row 4, column x: 'oops' is not a number"},
           {"id,x\n1,oops\n2,1\n", "row 2, column x: 'oops' is not a number"},
           {"id,x\n1,1e39\n", "row 2, column x: '1e39' is not a finite float32"},
           {"id,x\n1,\"1,200\"\n", "row 2, column x: '1,200' is not a plain number"},
           {"id;x\n1;1,200\n", "row 2, column x: '1,200' is not a plain number"},
           {"id,x\n1,5%\n", "row 2, column x: '5%' is not a plain number"},
           {"id,x\n1,1\n2,\x1b[2J\n", R"('\x1b[2J' is not a number)"},
           {"id,features\n1,\"[1,2]\"\n2,[1]\n", "row 3, column features: has 1 value but earlier"},
           {"id,features\n1,\"[1,inf]\"\n", "row 2, column features: item 2 'inf' is not a finite"},
           {"id,features\n1,\"[1,,2]\"\n", "row 2, column features: item 2 is empty"},
           {"id;features\n1;0,5\n", "row 2, column features: '0,5' could be a number or a list"},
           {"id,features\n1,[1,2]\n", "row 2: the row has 3 fields but the header has 2"},
           {"id,x,y\n1,2,3\n\n4,5\n", "row 4, column y: is missing; the row has 2 fields"},
           {"id,Split\n1,tarin\n", "row 2, column Split: 'tarin' is not a split"},
           {"id,x\n,1\n", "row 2, column id: is empty"},
           {"id,x,\n1,1,\n2,2,3\n", "row 3, column 3: has a value, but the header gives"},
           {"id,x,x\n1,1,2\n", "columns 2 and 3 are both called 'x'"},
           {"id,x\n1,1\nid,x\n", "row 3: repeats the header"},
           {"id,x\n1,1\n# 2,2\n", "row 3: '# 2,2' could be a comment or a row"},
           {"id,x\n1,1\n\"2,2\n3,3\n", "row 3: opens a quote that is never closed"},
           {"id,x\n\"1,1\n\"2,2\n", "row 2: has text after a closing quote"},
           {"id\nJos\xe9\n", "row 2: is not UTF-8"},
           {"i\0d\0\n\0"s, "row 1: is not UTF-8"},
           {"node,x\n1,1\n", "row 1: the header has no column 'id', only 'node', 'x'"},
           {"\n", "n.csv: is empty"},
           {"id\n" + std::string(18 << 20, 'a'), "row 2: is over 16 MiB"},
       }) {
    ExpectBadInput(ReadNodes("n.csv", text).status, message);
  }
}

TEST(TextFiles, AColumnIsJudgedByAllOfItsCells) {
  std::string text = "id,title,late\n0,1984,\n";
  for (int row = 1; row < 40'000; ++row)
    absl::StrAppend(&text, row, ",", std::string(40, 't'), ",\n");
  EXPECT_EQ(ReadNodes("n.csv", text).chunks.at(0).vertices().feature_width(), 0);
  EXPECT_EQ(ReadNodes("n.csv", text + "last,t,5\n").vertices.at(0), "0|||nan");
}

TEST(TextFiles, EmptyCellsAndTheirSpellingsAreGaps) {
  EXPECT_EQ(ReadNodes("n.csv", "id,x\n1,\n2,NA\n3,nan\n4,1\n").vertices,
            (Strings{"1|||nan", "2|||nan", "3|||nan", "4|||1"}));
  EXPECT_EQ(ReadNodes("n.csv", "id,features\n1,[]\n2,[3 4]\n").vertices,
            (Strings{"1|||nan nan", "2|||3 4"}));
}

TEST(TextFiles, EdgeListsNeedNoHeader) {
  for (const char* text :
       {"a,b\nb,c\n", "# Nodes: 3\n# From\tTo\na\tb\nb\tc\n", "% sym\n a  b\n# b a\nb c \n",
        "src,dst\na,b\nb,c\n", "a\tb\t\nb\tc\t\n", "a, b,\nb, c,\n"}) {
    EXPECT_EQ(ReadEdges("e.txt", text, "columns: [src, dst]").edges, (Strings{"a>b", "b>c"}))
        << text;
  }
  EXPECT_EQ(ReadEdges("e.txt", "PAR1\ta,b,c\tNew York\n", "columns: [src, type, dst]").edges,
            Strings{"PAR1>New York a,b,c"});
  ExpectBadInput(ReadEdges("e.txt", "1 2 3\n", "columns: [src, dst]").status,
                 "row 1: the row has 3 fields but 'columns' lists 2");
  ExpectBadInput(ReadEdges("e.txt", "#from to\n1 2\n", "columns: [src, dst]").status,
                 "row 1: '#from to' could be a comment or a row");
  ExpectBadInput(ReadEdges("e.txt", "from,to\n1,2\n2,3\n", "columns: [src, dst]").status,
                 "row 1: looks like a header");
  ExpectBadInput(ReadEdges("e.txt", "1 2\n").status, "If the file has no header");
}

TEST(TextFiles, EdgesCarryTheirAttributes) {
  EXPECT_EQ(ReadEdges("e.csv",
                      "src,dst,type,weight,time,split,note\n1,2,a,0.5,-7,test,x\n"
                      "2,1,b,2,1970-01-02,,y\n1,1,b,1,1970-01-01 02:00:05+01:00,,z\n")
                .edges,
            (Strings{"1>2 a test weight=0.5 time=-7 note=x", "2>1 b weight=2 time=86400 note=y",
                     "1>1 b weight=1 time=3605 note=z"}));
  for (const auto& [text, message] : Cases{
           {"src,dst\n1,\n", "e.csv, row 2, column dst: is empty"},
           {"src,dst,weight\n1,2,heavy\n", "row 2, column weight: 'heavy' is not a number"},
           {"src,dst,time\n1,2,01-02-2024\n", "row 2, column time: '01-02-2024' is not an integer"},
       }) {
    ExpectBadInput(ReadEdges("e.csv", text).status, message);
  }
}

TEST(Manifest, AFolderNeedsNone) {
  const Rows rows = ReadFiles(
      {{"Nodes.TSV", "id\n1\n"}, {"edges.csv", "src,dst\n1,1\n"}, {"edges.csv.bak", "junk"}});
  EXPECT_EQ(rows.vertices, Strings{"1|||"});
  EXPECT_EQ(rows.edges, Strings{"1>1"});
  ExpectBadInput(ReadFiles({{"edges.csv", ""}, {"edges.parquet", ""}}).status,
                 "has both edges.csv and edges.parquet");
  ExpectBadInput(ReadFiles({{"edges.csv", ""}, {"nodes.xlsx", ""}}).status, "nodes.xlsx is not");
  ExpectBadInput(ReadFiles({{"nodes.csv", ""}}).status, "has no dataset.yaml, and no edges.csv");
}

TEST(Manifest, MapsTypesPatternsAndColumnNames) {
  const Rows rows = ReadFiles({
      {"dataset.yaml",
       "edges:\n"
       "  - {type: cites, from: paper, to: book, file: 'e/*.csv', undirected: yes, split: valid,\n"
       "     columns: {src: citing, dst: cited}}\n"
       "nodes:\n"
       "  - {type: paper, file: parts, columns: {id: doi, label: topic}}\n"},
      {"parts/0.csv", "doi,topic,x,y\na,3,1,2\n"},
      {"parts/1.csv", "Y,X,topic,doi\n4,3,5,b\n"},
      {"parts/_SUCCESS", ""},
      {"e/2.csv", "citing,cited\nb,a\n"},
      {"e/1.csv", "citing,cited\na,b\n"},
  });
  ASSERT_EQ(rows.status, absl::OkStatus());
  EXPECT_EQ(rows.vertices, (Strings{"a|3||1 2", "b|5||3 4"}));
  EXPECT_EQ(rows.FeatureColumns(), (Strings{"x", "y"}));
  EXPECT_EQ(rows.edges, (Strings{"a>b cites val", "b>a cites val"}));
  EXPECT_EQ(rows.chunks[0].vertices().type(), "paper");
  const v1::EdgeChunk& last = rows.chunks.back().edges();
  EXPECT_EQ(std::tuple(last.from(), last.to(), last.undirected()),
            std::tuple("paper"s, "book"s, true));
  EXPECT_TRUE(last.origin().file().ends_with("e/2.csv"));
  EXPECT_EQ(last.origin().column_names().at("src"), "citing");
}

TEST(Manifest, ChoosesFeatureColumns) {
  const std::string text = "id,x,y,vector\n1,2,3,[4 5]\n";
  EXPECT_EQ(ReadNodes("n.csv", text, "features: [y, x]").vertices, Strings{"1|||3 2"});
  EXPECT_EQ(ReadNodes("n.csv", text, "features: vector").vertices, Strings{"1|||4 5"});
  EXPECT_EQ(ReadNodes("n.csv", text, "columns: {features: vector}").vertices, Strings{"1|||4 5"});
  EXPECT_EQ(ReadNodes("n.csv", text, "features: []").vertices, Strings{"1|||"});
  ExpectBadInput(ReadNodes("n.csv", text, "features: [z]").status, "has no column 'z'");
}

TEST(Manifest, AFileWithNoRowsStillDeclaresItsVertexType) {
  const Rows rows = ReadNodes("n.csv", "id,x\n", "type: movie");
  ASSERT_EQ(rows.chunks.size(), 1);
  EXPECT_EQ(rows.chunks[0].vertices().type(), "movie");
  EXPECT_EQ(rows.chunks[0].vertices().rows(), 0);
}

TEST(Manifest, MistakesNameTheKey) {
  for (const auto& [text, message] : Cases{
           {"edge: []", "dataset.yaml: unknown key 'edge'; did you mean 'edges'?"},
           {"edges:\n- {file: e.csv, undirectd: true}",
            "on line 2: unknown key 'undirectd'; did you mean 'undirected'?"},
           {"edges: [{file: e.csv, src: a}]", "did you mean 'columns: {src: NAME}'?"},
           {"edges: [{file: e.csv, columns: {scr: a}}]", "did you mean 'columns.src'?"},
           {"edges: [{file: e.csv, columns: {src: a}}]", "has no column 'a'"},
           {"edges: [{file: e.csv, columns: {src: dst}}]", "must also name one for dst"},
           {"edges: [{file: e.csv, file: e.csv}]", "key 'file' is repeated"},
           {"edges: [{file: e.csv, undirected: 2}]", "'undirected' is '2'; it must be true or"},
           {"edges: [{file: e.csv, split: fold}]", "'split' is 'fold'; it must be train"},
           {"edges: [{type: a}]", "key 'file' is missing"},
           {"edges: [{file: '*.tsv'}]", "no file matches"},
           {"nodes: [{file: e.csv, features: x.npy}]", "no file matches"},
           {"edges: [e.csv]", "it must be a map, such as {file: NAME}"},
           {"edges: []", "names no files"},
           {"edges: [", "is not valid YAML"},
       }) {
    ExpectBadInput(ReadFiles({{"dataset.yaml", text}, {"e.csv", "src,dst\n"}}).status, message);
  }
}

TEST(DatasetFiles, TheFingerprintFollowsTheFiles) {
  const ScratchFolder folder;
  const auto fingerprint = [&] { return DatasetFiles::Open(folder.path())->fingerprint(); };
  const std::filesystem::path manifest = folder.Write("dataset.yaml", "edges: [{file: '*.csv'}]");
  const std::filesystem::path edges = folder.Write("a.csv", "src,dst\n1,2\n");
  Strings seen = {fingerprint()};
  EXPECT_EQ(DatasetFiles::Open(manifest)->fingerprint(), seen[0]);
  const auto expect_new = [&] {
    EXPECT_EQ(std::ranges::count(seen, fingerprint()), 0);
    seen.push_back(fingerprint());
  };
  std::filesystem::last_write_time(edges, {});
  expect_new();
  folder.Write("a.csv", "src,dst\n1,3\n");
  expect_new();
  folder.Write("b.csv", "src,dst\n");
  expect_new();
  folder.Write("dataset.yaml", "edges: [{file: '*.csv', undirected: true}]");
  expect_new();
}

TEST(DatasetFiles, StopsAtTheSinksError) {
  const ScratchFolder folder;
  folder.Write("nodes.csv", "id\n1\n");
  folder.Write("edges.csv", "src,dst\n1,1\n");
  int calls = 0;
  const absl::Status status = DatasetFiles::Open(folder.path())->Read([&](const auto&) {
    ++calls;
    return absl::UnavailableError("gone");
  });
  EXPECT_EQ(status, absl::UnavailableError("gone"));
  EXPECT_EQ(calls, 1);
}

template <typename T>
std::string Npy(const std::string& type, const std::string& shape, const std::vector<T>& values,
                const std::string& fortran_order = "False") {
  const std::string header = absl::StrCat(
      "{'descr': '", type, "', 'fortran_order': ", fortran_order, ", 'shape': (", shape, "), }\n");
  return absl::StrCat("\x93NUMPY\1\0"s, std::string{static_cast<char>(header.size()), 0}, header,
                      AsBytes(values));
}

// The blank line puts the two vertices in different chunks.
Rows ReadWithNpy(const std::string& npy) {
  return ReadFiles({{"dataset.yaml", "nodes: [{file: n.csv, features: x.npy}]"},
                    {"n.csv", "id,year\nb,2001\n\na,2002\n"},
                    {"x.npy", npy}});
}

TEST(Npy, RowsFollowTheVertexFile) {
  for (const std::string& npy : {
           Npy<float>("<f4", "2, 2", {1, 2, 3, 4}),
           Npy<double>("<f8", "2, 2", {1, 3, 2, 4}, "True"),
           Npy<int64_t>("<i8", "2, 2", {1, 2, 3, 4}),
           Npy<uint16_t>("<f2", "2, 2", {0x3c00, 0x4000, 0x4200, 0x4400}),
       }) {
    const Rows rows = ReadWithNpy(npy);
    EXPECT_EQ(rows.vertices, (Strings{"b|||1 2", "a|||3 4"})) << rows.status;
    EXPECT_EQ(rows.chunks.at(0).vertices().feature_columns(0), "x.npy");
  }
  EXPECT_EQ(ReadWithNpy(Npy<int8_t>("|i1", "2,", {-1, 2})).vertices, (Strings{"b|||-1", "a|||2"}));
}

TEST(Npy, BadArraysAreRefused) {
  for (const auto& [npy, message] : Cases{
           {Npy<float>("<f4", "1, 1", {1}), "x.npy: has 1 rows but"},
           {Npy<float>("<f4", "3, 1", {1, 2, 3}), "n.csv has 2; it must have one for each"},
           {Npy<float>("<f4", "2, 2", {1, 2, 3}), "x.npy: is cut short"},
           {Npy<float>("<f4", "2, 1, 1", {1, 2}), "has the shape (2,1,1)"},
           {Npy<float>("|O", "2, 1", {1, 2}), "holds pickled objects"},
           {Npy<float>("<c8", "2, 1", {1, 2}), "has the dtype '<c8'"},
           {Npy<float>("<f4", "2, 2", {1, 2, std::numeric_limits<float>::infinity(), 4}),
            "x.npy, row 2, column 1: inf is not a finite float32"},
           {"1,2\n3,4\n", "x.npy: is not a NumPy array"},
       }) {
    ExpectBadInput(ReadWithNpy(npy).status, message);
  }
}

TEST(Manifest, NamesThePrecisionOfFeatures) {
  const ScratchFolder folder;
  folder.Write("n.csv", "id\n1\n");
  const auto open = [&](const std::string& line) {
    folder.Write("dataset.yaml", "nodes: [{file: n.csv}]\n" + line);
    return DatasetFiles::Open(folder.path());
  };
  EXPECT_EQ(open("").value().precision(), Precision::kFp32);
  EXPECT_EQ(open("precision: fp16").value().precision(), Precision::kFp16);
  EXPECT_EQ(open("precision: BF16").value().precision(), Precision::kBf16);
  for (const char* bad : {"precision: half", "precision: [fp16]", "precision:"}) {
    ExpectBadInput(open(bad).status(), "it must be fp32, fp16 or bf16");
  }
}

TEST(RealGraphs, HaveTheirPublishedSizes) {
  const char* root = std::getenv("CLEAVE_TEST_DATA");
  if (root == nullptr) GTEST_SKIP() << "CLEAVE_TEST_DATA is not set";
  // The vertices are those in vertex files.
  const std::map<std::string, std::pair<int64_t, int64_t>> sizes = {
      {"amazon_photo", {7650, 119081}}, {"citeseer", {3327, 4552}}, {"cnr-2000", {0, 3216152}},
      {"collegemsg", {0, 59835}},       {"cora", {2708, 5278}},     {"cora_links", {2708, 5278}},
      {"fb15k-237", {0, 310116}},       {"imdb", {12772, 18644}},   {"umls", {0, 6529}}};
  for (const auto& [name, expected] : sizes) {
    const auto files = DatasetFiles::Open(std::filesystem::path(root) / name);
    ASSERT_EQ(files.status(), absl::OkStatus());
    std::pair<int64_t, int64_t> read;
    const absl::Status status = files->Read([&](const v1::ImportDatasetRequest& request) {
      read.first += request.vertices().rows();
      read.second += request.edges().rows();
      EXPECT_LT(request.ByteSizeLong(), 2 * kChunkBytes);
      return absl::OkStatus();
    });
    EXPECT_EQ(status, absl::OkStatus());
    EXPECT_EQ(read, expected) << name;
  }
}

}  // namespace
}  // namespace cleave
