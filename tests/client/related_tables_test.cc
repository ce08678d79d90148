// Vertices' times, foreign keys and tables of targets, as chunks carry them.

#include <random>
#include <set>

#include "tests/client/npy.h"
#include "tests/client/read_rows.h"

namespace cleave {
namespace {

using testing::Contains;
using testing::HasSubstr;

// "TYPE NAME=VALUE ..." for each vertex and target. "@" marks the time, "@@" one that is a date,
// and ">" a key, which is ">>" if it gives the time.
Strings Spelt(const Rows& rows) {
  EXPECT_EQ(rows.status, absl::OkStatus());
  Strings lines;
  for (const v1::ImportDatasetRequest& request : rows.chunks) {
    v1::VertexChunk chunk = request.vertices();
    for (v1::Column& column : *chunk.mutable_columns()) {
      if (column.is_time()) column.set_name((column.dated() ? "@@" : "@") + column.name());
    }
    for (int64_t row = 0; row < chunk.rows(); ++row) {
      Strings parts = AttributesAt(chunk, row);
      parts.insert(parts.begin(), {chunk.targets() ? "target" : "", chunk.type()});
      for (const v1::Reference& key : chunk.references()) {
        parts.push_back(absl::StrCat(key.column(), key.gives_time() ? ">>" : ">", key.type(), ":",
                                     ValueAt(key.keys(), row)));
      }
      parts.push_back(SplitAt(chunk.splits(), row));
      std::erase(parts, "");
      lines.push_back(absl::StrJoin(parts, " "));
    }
  }
  return lines;
}

TEST(VertexTime, IsParsedAsAnEdgesIs) {
  for (const std::string time : {"2024-01-31", "1969-12-31 23:59:59.5", "2024/01/31 07:00 -0500",
                                 "1706702400.75", "-7", "2.0"}) {
    const Rows edges = ReadEdges("e.csv", "src,dst,time\n1,2," + time);
    const Rows vertices = ReadNodes("n.csv", "id,time\n1," + time);
    ASSERT_EQ(vertices.status, absl::OkStatus());
    EXPECT_EQ(vertices.chunks.at(0).vertices().cells(0).data(), edges.chunks.at(0).edges().times());
  }
}

TEST(VertexTime, EveryFileOfATypeHasTheSameColumn) {
  EXPECT_EQ(
      Spelt(ReadFiles({{"a.csv", "id,Time,x\n1,60,1\n2,,2\n"},
                       {"b.csv", "id,x\n3,3\n"},
                       {"c.csv", "id,x,day\n4,4,1970-01-02\n"},
                       {"dataset.yaml",
                        "nodes: [{file: [a.csv, b.csv]}, {file: c.csv, columns: {time: day}}]"}})),
      (Strings{"id=1 x=1 @@Time=60", "id=2 x=2", "id=3 x=3", "id=4 x=4 @@Time=86400"}));
}

TEST(VertexTime, TheManifestSaysWhatAColumnOfThatNameIs) {
  const std::string file = "id,time,day,x\n1,5,9,2\n";
  for (const auto& [keys, expected] : std::map<std::string, std::string>{
           {"", "id=1 day=9 x=2 @time=5"},
           {"ignore: [time]", "id=1 day=9 x=2"},
           {"kinds: {time: number}", "id=1 time=5 day=9 x=2"},
           {"kinds: {time: timestamp}", "id=1 day=9 x=2 @time=5"},
           {"features: [x]", "id=1 x=2 @time=5"},
           {"features: [time, x]", "id=1 x=2 @time=5"},
           {"features: [x], ignore: [time]", "id=1 x=2"},
           {"columns: {time: day}", "id=1 time=5 x=2 @day=9"},
           {"references: {day: d}, time_from: DAY", "id=1 time=5 x=2 day>>d:9"}}) {
    EXPECT_EQ(Spelt(ReadNodes("n.csv", file, keys)), Strings{expected}) << keys;
  }
}

TEST(VertexTime, ADurationIsRefusedWithTheWaysOn) {
  for (const std::string duration : {"1:34:50.616", "+5.478"}) {
    const absl::Status status = ReadNodes("n.csv", "id,time\n1," + duration).status;
    for (const char* part : {"row 2, column time", "kinds: {time: category}", "ignore: [time]"}) {
      ExpectBadInput(status, part);
    }
  }
}

TEST(VertexTime, GoesWithAMatrixOfFeatures) {
  EXPECT_EQ(Spelt(ReadFiles({{"n.csv", "id,time\n1,5\n"},
                             {"x.npy", NpyOf("1, 2", {3, 4})},
                             {"dataset.yaml", "nodes: {file: n.csv, features: x.npy}"}})),
            Strings{"id=1 features=3,4 @time=5"});
}

TEST(DumpedNulls, AreEmptyCellsInEveryRole) {
  const std::string keys = "references: {key: t}, kinds: {word: category, list: vector}";
  const auto read = [&](const std::string& null) {
    const Strings gaps(8, null);
    return Spelt(ReadNodes("n.csv",
                           "id,time,label,split,key,number,word,date,list\n"
                           "1,5,a,train,1,2,b,1970-01-02,[1 2]\n2," +
                               absl::StrJoin(gaps, ","),
                           keys));
  };
  EXPECT_EQ(read("").at(1), "id=2 number=nan word=(present but empty) list=nan,nan key>t:");
  EXPECT_EQ(read("\\N"), read(""));
  EXPECT_EQ(read("\"\\N\""), read(""));
  ExpectBadInput(ReadNodes("n.csv", "id,x\n\\N,1\n").status, "row 2, column id: is empty");
  EXPECT_EQ(ReadNodes("n.csv", "1,2,\\N\n2,3,4\n", "columns: [id, features]").vertices,
            (Strings{"1|||2 nan", "2|||3 4"}));
}

TEST(MixedColumns, ManyDifferentWordsAmongNumbersAreCategories) {
  const auto read = [](int words, const Strings& choices) {
    std::string file = "id,place\n";
    for (int row = 0; row < 100; ++row) {
      absl::StrAppend(&file, row, ",", row < words ? choices[row % choices.size()] : "1", "\n");
    }
    return ReadNodes("n.csv", file);
  };
  const Rows mixed = read(30, {"R", "D"});
  EXPECT_EQ(mixed.chunks.at(0).vertices().columns(0).kind(), v1::Column::KIND_CATEGORY);
  EXPECT_THAT(mixed.notes, Contains(HasSubstr("'place' has many words")));
  ExpectBadInput(read(5, {"R", "D"}).status, "'R' is not a number");
  ExpectBadInput(read(30, {"unknown"}).status, "'unknown' is not a number");
}

TEST(ForeignKeys, OtherSpellingsCountOnlyAmongIntegerIds) {
  const auto keys_to = [](const std::string& ids) {
    Strings rows = Spelt(ReadFiles(
        {{"a.csv", "id,k\n1,17.0\n2,NA\n3,9007199254740993.0\n"},
         {"b.csv", "id\n" + ids},
         {"dataset.yaml",
          "nodes: [{type: a, file: a.csv, references: {k: b}}, {type: b, file: b.csv}]"}}));
    rows.resize(3);
    return absl::StrJoin(rows, ", ");
  };
  EXPECT_EQ(keys_to("17\n"), "a id=1 k>b:17, a id=2 k>b:, a id=3 k>b:9007199254740993.0");
  EXPECT_EQ(keys_to("17.0\nNA\n"), "a id=1 k>b:17.0, a id=2 k>b:NA, a id=3 k>b:9007199254740993.0");
}

TEST(ForeignKeys, AKeyMayBeTheId) {
  EXPECT_EQ(Spelt(ReadNodes("n.csv", "user\n4\n", "columns: {id: user}, references: {user: u}")),
            Strings{"id=4 user>u:4"});
}

TEST(ForeignKeys, MistakesInTheManifestAreNamed) {
  for (const auto& [keys, message] : std::map<std::string, std::string>{
           {"references: [k]", "it must map each key column to a vertex type"},
           {"references: {k: }", "'references.k' is"},
           {"references: {k: a, K: b}", "'references' has 'K' twice"},
           {"references: {j: a}", "no column 'j'"},
           {"time_from: k", "must be one of the key columns"},
           {"references: {k: a}, time_from: k, columns: {time: k}", "both given"},
           {"columns: {time: k}, kinds: {k: number}", "another kind than timestamp"},
           {"generate_ids: true, columns: {id: k}", "both given"},
           {"time: k", "did you mean 'columns: {time: NAME}'"}}) {
    ExpectBadInput(ReadNodes("n.csv", "id,k\n1,2\n", keys).status, message);
  }
}

TEST(GeneratedIds, DependOnNeitherTheOrderNorTheSpelling) {
  std::mt19937 random(1);
  Strings plain;
  Strings other;
  for (int row = 0; row < 200; ++row) {
    const auto key = random() % 5;
    const auto day = random() % 5;
    const auto amount = random() % 3;
    plain.push_back(absl::StrCat(key, ",", day * 86400, ",", amount));
    other.push_back(absl::StrCat(amount, ".0\t1970-01-0", day + 1, "\t", key));
  }
  std::ranges::shuffle(other, random);
  const auto ids_of = [](const std::string& header, const Strings& lines) {
    const Rows rows = ReadNodes("n.csv", header + absl::StrJoin(lines, "\n"),
                                "generate_ids: true, references: {k: a}");
    return std::set(rows.vertices.begin(), rows.vertices.end());
  };
  EXPECT_EQ(ids_of("k,time,x\n", plain).size(), plain.size());
  EXPECT_EQ(ids_of("k,time,x\n", plain), ids_of("X\ttime\tk\n", other));
}

TEST(TargetTables, AFolderNeedsNoManifest) {
  const Rows rows = ReadFiles({{"nodes.csv", "id\n1\n"},
                               {"edges.csv", "src,dst\n1,1\n"},
                               {"targets.csv", "id,time,label,refund\n1,5,a,9\n1,6,,9\n"}});
  EXPECT_EQ(Spelt(rows), (Strings{"id=1", "target id=1 label=a @time=5", "target id=1 @time=6"}));
  EXPECT_THAT(rows.notes, Contains(HasSubstr("not used: 'refund'")));
}

TEST(TargetTables, AnotherFileOfThatNameIsOnlyNoted) {
  for (const char* name : {"targets.csv", "targets.json"}) {
    const Rows rows = ReadFiles({{"edges.csv", "src,dst\n1,1\n"}, {name, "id,label\n1,a\n"}});
    EXPECT_EQ(Spelt(rows), Strings());
    EXPECT_THAT(rows.notes, Contains(HasSubstr("not read as targets")));
  }
}

TEST(TargetTables, EachSplitMayHaveAFile) {
  const auto read = [](const std::string& more_nodes, const std::string& test) {
    return ReadFiles(
        {{"n.csv", "id\n1\n"},
         {"a.csv", "who,day,y\n1,1970-01-02,0.5\n"},
         {"b.csv", "id,time,y\n" + test},
         {"dataset.yaml",
          "nodes: [{type: u, file: n.csv}" + more_nodes +
              "]\ntargets:\n"
              "- {file: a.csv, columns: {id: who, time: day}, values: y, split: train}\n"
              "- {file: b.csv, values: y, split: test, missing: [-1]}"}});
  };
  EXPECT_EQ(Spelt(read("", "1,1970-01-03,-1")),
            (Strings{"u id=1", "target u id=1 value=0.5 @@time=86400 train",
                     "target u id=1 value=nan @@time=172800 test"}));
  ExpectBadInput(read("", "1,\\N,1").status, "b.csv, row 2, column time: is empty");
  ExpectBadInput(read(", {type: v, file: n.csv}", "").status, "several vertex types");
}

TEST(TargetTables, AnAppendIsReadAsItsDatasetWas) {
  v1::Dataset dataset;
  const auto add_type = [&](const std::string& name, const std::string& time) {
    v1::VertexType& type = *dataset.add_vertex_types();
    type.set_name(name);
    v1::Column& column = *type.add_columns();
    column.set_name(time);
    column.set_kind(v1::Column::KIND_TIMESTAMP);
    column.set_is_time(true);
  };
  add_type("race", "date");
  add_type("result", "result.raceId");
  dataset.mutable_vertex_types(0)->set_targets(1);
  v1::EdgeType& key = *dataset.add_edge_types();
  key.set_name("result.raceId");
  key.set_key_column("raceId");
  key.set_from(1);
  key.set_undirected(true);
  const ScratchFolder folder;
  folder.Write("a.csv", "id,date,time\n1,5,06:00\n");
  folder.Write("b.csv", "id,RACEID,time\n2,1.0,1:34:50\n");
  folder.Write("c.csv", "id,time\n1,7\n");
  folder.Write("dataset.yaml",
               "nodes: [{type: race, file: a.csv}, {type: result, file: b.csv}]\n"
               "targets: {file: c.csv, remove: true}");
  absl::StatusOr<DatasetFiles> files = DatasetFiles::Open(folder.path(), {.of_changes = true});
  ASSERT_EQ(files.status(), absl::OkStatus());
  files->ConformTo(dataset);
  EXPECT_EQ(Spelt(ReadOpened(files)), (Strings{"race id=1 @date=5", "result id=2 raceId>>race:1",
                                               "target race id=1 @time=7"}));
}

}  // namespace
}  // namespace cleave
