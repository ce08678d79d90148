// Tables as people and their programs save them.

#include <cmath>
#include <random>

#include "client/files/job_file.h"
#include "client/files/weights_file.h"
#include "tests/client/read_rows.h"

namespace cleave {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Rows Nodes(const std::string& text, const std::string& keys = "") {
  return ReadNodes("n.csv", text, keys);
}

TEST(SavedFiles, WeightsThatAreOverwrittenWhileInUseAreRefused) {
  const ScratchFolder folder;
  const auto weights = OpenWeights(folder.Write("model", "first")).value();
  for (int run = 0; run < 2; ++run) EXPECT_EQ(weights->Read(0, weights->size()).value(), "first");
  folder.Write("model", "other");
  EXPECT_THAT(weights->Read(0, weights->size()).status().message(), HasSubstr("changed while"));
}

TEST(SavedFiles, AnyMixOfHabitsGivesTheCleanResult) {
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto one_of = [&](const Strings& choices) { return choices[random() % choices.size()]; };
    const std::string mark = one_of({",", ";", "\t", " , "});
    const std::string end = one_of({"\n", "\r\n", "\n\n"});
    const std::string quote = one_of({"", "\""});
    const auto line = [&](const Strings& cells) {
      return absl::StrCat(quote, absl::StrJoin(cells, absl::StrCat(quote, mark, quote)), quote,
                          end);
    };
    std::string text = one_of({"", "\xef\xbb\xbf"});
    text += one_of(
        {"", "Papers by id" + end, line({"Papers, 2024", "", "", ""}) + line({"", "", "", ""})});
    text += line({one_of({"id", "ID", " Id "}), "Label", one_of({"split", "SPLIT"}), "score"});
    text += line({"José", "a", one_of({"train", "Train"}), mark == ";" ? "0,5" : "0.5"});
    text += line({"Zoë", "b", one_of({"val", "valid", "Validation"}), "2"});
    text += line({"Ünal", "", one_of({"", "NA"}), "-3"});
    const Rows rows = Nodes(text);
    ASSERT_THAT(rows.vertices, ElementsAre("José|a|train|0.5", "Zoë|b|val|2", "Ünal|||-3"))
        << rows.status << "\n"
        << text;
    EXPECT_THAT(rows.notes, IsEmpty());
  }
}

TEST(SavedFiles, EachDoubtNamesTheKeyThatSettlesIt) {
  struct Doubt {
    std::string text;
    std::string key;
    Strings vertices;
  };
  for (const auto& [text, key, vertices] : std::vector<Doubt>{
           {"Exported,today\nid,x\n1,2\n", "skip: 1", {"1|||2"}},
           {"id;x\n1;1,234\n", "decimal: comma", {"1|||1.23399997"}},
           {"id,x\n1,2\n2,3\nTotal,5\n", "text: [id]", {"1|||2", "2|||3", "Total|||5"}}}) {
    ExpectBadInput(Nodes(text).status, "'" + key + "'");
    EXPECT_EQ(Nodes(text, key).vertices, vertices);
  }
  EXPECT_THAT(Nodes("id:x\n1:2\n", "delimiter: ':'").vertices, ElementsAre("1|||2"));
  ExpectBadInput(Nodes("id;x\n1;1.234\n2;0,5\n").status, "might separate thousands");
  ExpectBadInput(Nodes("id;x;y\n1;1.234;0,5\n").status, "might separate thousands");
  EXPECT_THAT(Nodes("id;label;x\n1;a, b;1.125\n").vertices, ElementsAre("1|a, b||1.125"));
  EXPECT_THAT(Nodes("id;label;x\n1;1,2;1.125\n").vertices, ElementsAre("1|1,2||1.125"));
  ExpectBadInput(Nodes("id;x\n1;1.234\n", "decimal: comma").status, "is not a plain number");
}

TEST(SavedFiles, AWordAmongIntegersIsPointedOut) {
  const std::string text = "id,label\n1,0\n2,NA\n3,1\n";
  EXPECT_THAT(Nodes(text).notes,
              ElementsAre(AllOf(HasSubstr("row 3: 'NA'"), HasSubstr("'missing: [NA]'"))));
  const Rows settled = Nodes(text, "missing: NA");
  EXPECT_THAT(settled.vertices, ElementsAre("1|0||", "2|||", "3|1||"));
  EXPECT_THAT(settled.notes, IsEmpty());
  EXPECT_THAT(Nodes("id\n1\n2\n3.0\n").notes, ElementsAre(HasSubstr("every id is text")));
  EXPECT_THAT(ReadEdges("e.csv", "src,dst\n1,2\n2,x\n3,1\n").notes,
              ElementsAre(HasSubstr("every dst is text")));
  EXPECT_THAT(Nodes("id\nann\nbob\nTotal\n").notes, ElementsAre(HasSubstr("a row of sums")));
}

TEST(SavedFiles, NoColumnIsDroppedOrTakenInSilence) {
  EXPECT_THAT(Nodes("id,x,title,emb\n1,2,abc,\"[1, 2]\"\n").FeatureColumns(),
              ElementsAre("x", "title", "emb"));
  EXPECT_THAT(Nodes("id,x,title\n1,2,abc\n", "features: [x]").notes, IsEmpty());
  EXPECT_THAT(ReadEdges("e.csv", "src,dst,rating\n1,2,5\n").edges, ElementsAre("1>2 rating=5"));
  const std::string masked = "id,train_mask,x\n1,True,5\n2,False,6\n";
  EXPECT_THAT(Nodes(masked).notes, ElementsAre(HasSubstr("columns: {train_mask: train_mask}")));
  EXPECT_THAT(Nodes(masked, "columns: {train_mask: train_mask}").vertices,
              ElementsAre("1||train|5", "2|||6"));
  ExpectBadInput(Nodes("id,a,b\n1,1,1\n", "columns: {train_mask: a, val_mask: b}").status,
                 "another split");
}

TEST(SavedFiles, ASeparateAccentIsPointedOutOnce) {
  EXPECT_THAT(ReadEdges("e.csv", "src,dst\nJos\u00e9,a\na,Jose\u0301\nZoe\u0308,a\n").notes,
              ElementsAre(HasSubstr("(NFD)")));
}

TEST(SavedFiles, KeysAndCleavesOwnWordsMayHaveAnyCase) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& text) {
    const absl::StatusOr<JobFile> job = ReadJobFile(folder.Write("job.yaml", text), {});
    return job.ok() ? JobToYaml(job->config, job->dataset) : job.status().ToString();
  };
  const std::string clean = read("dataset: Cora\ntarget: Paper\nmodel: {type: gcn}");
  EXPECT_THAT(clean, AllOf(HasSubstr("Cora"), HasSubstr("Paper"), HasSubstr("gcn")));
  EXPECT_EQ(read("Dataset: Cora\nTARGET: Paper\nModel: {Type: GCN}"), clean);
  EXPECT_THAT(read("dataset: a\nDataset: b"), HasSubstr("is repeated on line 2"));
  EXPECT_THAT(ReadEdges("e.csv", "a,b,time\n1,2,1970/01/02\n", "Columns: {SRC: a, Dst: b}").edges,
              ElementsAre("1>2 time=86400"));
}

TEST(SavedFiles, OtherThingsInAFolderDoNoHarmAndPartsAreNotPassedOverInSilence) {
  for (const auto& [other, note] : std::vector<std::pair<Files, std::string>>{
           {{{"metadata.yaml", "num_edges: 2"}, {"meta.yaml", "# edge_data: none"}}, ""},
           {{{"nodes/notes.txt", "hello"}}, "not read as vertices"},
           {{{"nodes_2023.csv", "id\n1\n"}}, "nodes_2023.csv: not read"},
           {{{"edges-2.csv", "src,dst\n3,4\n"}}, "edges-2.csv: not read"}}) {
    Files files = other;
    files["edges.csv"] = "#Exported, 2024-01-31\nsrc,dst\n1,2\n";
    const Rows rows = ReadFiles(files);
    EXPECT_THAT(rows.edges, ElementsAre("1>2")) << rows.status;
    EXPECT_THAT(rows.vertices, IsEmpty());
    EXPECT_EQ(rows.notes.size(), note.empty() ? 0 : 1);
    EXPECT_THAT(rows.notes, testing::Each(HasSubstr(note)));
  }
  const std::string edges = "src,dst\n1,2\n";
  EXPECT_THAT(
      ReadFiles({{"edges/0.csv", ""}, {"edges/a.csv", edges}, {"edges/2023/b.csv", edges}}).notes,
      ElementsAre(HasSubstr("2023: not read")));
  EXPECT_THAT(
      ReadFiles({{"dataset.yaml", "edges: {file: 'e/*/*.csv'}"}, {"e/split=test/a.csv", edges}})
          .notes,
      ElementsAre(HasSubstr("its name is no column")));
}

TEST(SavedFiles, RenamingAPartitionChangesTheDataset) {
  const ScratchFolder folder;
  folder.Write("edges/split=val/0.csv", "src,dst\n1,2\n");
  const std::string before = DatasetFiles::Open(folder.path())->fingerprint();
  std::filesystem::rename(folder.path() / "edges/split=val", folder.path() / "edges/split=test");
  EXPECT_NE(DatasetFiles::Open(folder.path())->fingerprint(), before);
}

TEST(SavedFiles, AStandInForNoLabelHoldsForValuesToo) {
  const std::string values = Nodes("id,label\n1,-1.0\n2,0.5\n", "values: label, missing: -1")
                                 .chunks.at(0)
                                 .vertices()
                                 .values();
  EXPECT_TRUE(std::isnan(At<float>(values, 0)));
  EXPECT_EQ(At<float>(values, 1), 0.5);
}

TEST(SavedFiles, ATableMayComeInParts) {
  const std::string edges = "src,dst\n1,2\n";
  EXPECT_EQ(ReadFiles({{"edges-00000-of-00002.csv", edges}, {"edges-00001-of-00002.csv", edges}})
                .edges.size(),
            2);
  EXPECT_EQ(ReadFiles({{"edges/a.csv", edges}, {"edges/b.csv", edges}, {"edges/_SUCCESS", ""}})
                .edges.size(),
            2);
  EXPECT_EQ(ReadFiles({{"edges.csv", edges}, {"edges_2.csv", edges}}).edges.size(), 1);
  EXPECT_THAT(ReadFiles({{"edges/type=a%20b/split=test/0.csv", edges},
                         {"edges/type=c/split=__HIVE_DEFAULT_PARTITION__/0.csv", edges}})
                  .edges,
              ElementsAre("1>2 a b test", "1>2 c"));
}

}  // namespace
}  // namespace cleave
