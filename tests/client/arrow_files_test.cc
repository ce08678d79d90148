// The files that take Arrow to write or check: Parquet and gzip in, and results out.

#include <numeric>
#include <random>
#include <set>
#include <utility>

#include "absl/strings/str_replace.h"
#include "arrow/array.h"
#include "arrow/io/memory.h"
#include "arrow/json/from_string.h"
#include "arrow/table.h"
#include "arrow/util/compression.h"
#include "client/files/results_writer.h"
#include "common/rpc/bytes.h"
#include "parquet/arrow/reader.h"
#include "parquet/arrow/writer.h"
#include "tests/client/read_rows.h"

namespace cleave {
namespace {

using Array = std::shared_ptr<arrow::Array>;
using Columns = std::vector<std::pair<std::string, Array>>;

Array Json(const std::shared_ptr<arrow::DataType>& type, const std::string& json) {
  return arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
}

std::string Parquet(const Columns& columns, int64_t group_rows = 1000, bool int96 = false) {
  parquet::ArrowWriterProperties::Builder properties;
  if (int96) properties.enable_deprecated_int96_timestamps();
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, array] : columns) {
    fields.push_back(arrow::field(name, array->type()));
    arrays.push_back(array);
  }
  const auto file = arrow::io::BufferOutputStream::Create().ValueOrDie();
  const arrow::Status status = parquet::arrow::WriteTable(
      *arrow::Table::Make(arrow::schema(fields), arrays), arrow::default_memory_pool(), file,
      group_rows, parquet::default_writer_properties(), properties.store_schema()->build());
  EXPECT_TRUE(status.ok()) << status.ToString();
  return file->Finish().ValueOrDie()->ToString();
}

std::string Gzip(std::string_view bytes) {
  const auto codec = arrow::util::Codec::Create(arrow::Compression::GZIP, 1).ValueOrDie();
  const auto* input = reinterpret_cast<const uint8_t*>(bytes.data());
  std::string zipped(codec->MaxCompressedLen(std::ssize(bytes), input), '\0');
  auto* output = reinterpret_cast<uint8_t*>(zipped.data());
  zipped.resize(codec->Compress(std::ssize(bytes), input, std::ssize(zipped), output).ValueOrDie());
  return zipped;
}

// A random vertex table, written in several ways beside the rows that each should give.
class RandomTable {
 public:
  RandomTable(int seed, int rows) : random_(seed) {
    const Strings pieces = {"7", "0", "NA", "é", "名", ",", ";", "\"", " ", "\t", "\n", "#", "x"};
    const size_t width = 1 + random_() % 40;
    for (int row = 0; row < rows; ++row) {
      std::string& id = ids_.emplace_back();
      for (size_t i = 1 + random_() % 4; i > 0; --i) id += Pick(pieces);
      labels_.push_back(Pick({"", "-3", "12"}));
      splits_.push_back(Pick({"", "train", "val", "test"}));
      Strings& features = features_.emplace_back();
      for (size_t i = 0; i < width; ++i) {
        features.push_back(absl::StrFormat("%.9g", std::normal_distribution<float>()(random_)));
      }
      expected_.push_back(absl::StrCat(id, "|", labels_.back(), "|", splits_.back(), "|",
                                       absl::StrJoin(features, " ")));
    }
  }

  const Strings& expected() const { return expected_; }

  // Sets `lines` to the line that each row starts on.
  std::string Text(const std::string& delimiter, bool list, std::vector<int64_t>& lines) {
    const std::string ending = Pick({"\n", "\r\n"});
    Strings header = {"id", "label", "split"};
    for (size_t i = 0; i < (list ? 1 : features_[0].size()); ++i) {
      header.push_back(list ? "features" : absl::StrCat("f", i));
    }
    std::string text = absl::StrJoin(header, delimiter) + ending;
    lines.clear();
    for (int64_t row = 0, line = 2; row < std::ssize(ids_); ++row, ++line) {
      for (; random_() % 50 == 0; ++line) text += ending;
      lines.push_back(line);
      line += std::ranges::count(ids_[row], '\n');
      const bool plain = ids_[row].find_first_of(",;\" \t\n#") == std::string::npos;
      const std::string quoted = '"' + absl::StrReplaceAll(ids_[row], {{"\"", "\"\""}}) + '"';
      absl::StrAppend(&text, plain ? ids_[row] : quoted, delimiter, labels_[row], delimiter,
                      splits_[row], delimiter,
                      list ? '"' + List(row) + '"' : absl::StrJoin(features_[row], delimiter),
                      ending);
    }
    return text;
  }

  std::string AsParquet() {
    Strings ids;
    Strings labels;
    Strings lists;
    for (int64_t row = 0; row < std::ssize(ids_); ++row) {
      ids.push_back(absl::StrReplaceAll(ids_[row], {{"\"", "\\\""}, {"\t", "\\t"}, {"\n", "\\n"}}));
      labels.push_back(labels_[row].empty() ? "null" : labels_[row]);
      lists.push_back(List(row));
    }
    const auto words = [](const Strings& all) {
      return Json(arrow::utf8(), "[\"" + absl::StrJoin(all, "\",\"") + "\"]");
    };
    return Parquet(
        {{"id", words(ids)},
         {"label", Json(arrow::int64(), "[" + absl::StrJoin(labels, ",") + "]")},
         {"split", words(splits_)},
         {"features", Json(arrow::list(arrow::float32()), "[" + absl::StrJoin(lists, ",") + "]")}},
        static_cast<int64_t>(1 + random_() % ids.size()));
  }

 private:
  std::string Pick(const Strings& choices) { return choices[random_() % choices.size()]; }
  std::string List(int64_t row) const { return "[" + absl::StrJoin(features_[row], ", ") + "]"; }

  std::mt19937 random_;
  Strings ids_;
  Strings labels_;
  Strings splits_;
  std::vector<Strings> features_;
  Strings expected_;
};

TEST(Formats, AllGiveTheSameRows) {
  for (int seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    // The first is large enough for several blocks and chunks.
    RandomTable table(seed, seed == 0 ? 15'000 : seed * 5);
    const auto check = [&](const std::string& name, const std::string& bytes) {
      Rows rows = ReadNodes(name, bytes);
      EXPECT_EQ(rows.status, absl::OkStatus());
      EXPECT_TRUE(rows.vertices == table.expected()) << name;
      for (const auto& chunk : rows.chunks) EXPECT_LT(chunk.ByteSizeLong(), 2 * kChunkBytes);
      return rows.vertex_row_numbers;
    };
    std::vector<int64_t> lines;
    for (const auto& [name, delimiter] :
         Files{{"n.csv", ","}, {"n.tsv", "\t"}, {"n.csv.gz", ";"}}) {
      const std::string text = table.Text(delimiter, seed % 2 == 1, lines);
      EXPECT_EQ(check(name, name.ends_with(".gz") ? Gzip(text) : text), lines);
    }
    std::iota(lines.begin(), lines.end(), 1);
    const std::string parquet = table.AsParquet();
    EXPECT_EQ(seed % 2 == 0 ? check("n.parquet", parquet) : check("n.parquet.gz", Gzip(parquet)),
              lines);
  }
}

TEST(Formats, ParquetTellsItsVerticesBeforeTheyAreRead) {
  const ScratchFolder folder;
  folder.Write("a.parquet", Parquet({{"id", Json(arrow::int64(), "[1, 2, 3]")}}, 2));
  folder.Write("b.parquet.gz", Gzip(Parquet({{"id", Json(arrow::int64(), "[4]")}})));
  folder.Write("c.csv", "id\n5\n");
  folder.Write("d.parquet", "damaged");
  folder.Write("dataset.yaml", "nodes: [{file: [a.parquet, b.parquet.gz, c.csv, d.parquet]}]");
  EXPECT_EQ(DatasetFiles::Open(folder.path()).value().LeastVertices(), 4);
}

TEST(Formats, ADamagedFileIsNamed) {
  const std::string zipped = Gzip("src,dst\n1,2\n3,4\n");
  EXPECT_EQ(ReadEdges("e.gz", zipped + Gzip("5,6\n")).edges, (Strings{"1>2", "3>4", "5>6"}));
  ExpectBadInput(ReadEdges("e.gz", zipped.substr(0, zipped.size() - 10)).status,
                 "e.gz: cannot be read");
  const std::string parquet = Parquet({{"id", Json(arrow::int64(), "[1]")}});
  ExpectBadInput(ReadNodes("n.parquet", parquet.substr(0, 40)).status, "n.parquet: cannot be read");
  ExpectBadInput(ReadNodes("n.parquet", parquet, "columns: [id]").status, "must be a map");
}

TEST(Parquet, EveryEncodingOfAColumnReadsAlike) {
  const auto& floats = arrow::float32();
  const auto dictionary = arrow::dictionary(arrow::int8(), arrow::utf8());
  for (const auto& text : {arrow::utf8(), arrow::large_utf8(), arrow::binary(), dictionary}) {
    for (const auto& label : {arrow::int8(), arrow::uint64(), arrow::float64()}) {
      for (const auto& list : {arrow::list(floats), arrow::large_list(arrow::float64()),
                               arrow::fixed_size_list(floats, 2), arrow::list(arrow::int16())}) {
        const Rows rows =
            ReadNodes("n.parquet", Parquet({{"Features", Json(list, "[[1, 2], [3, 4]]")},
                                            {"split", Json(text, R"(["Train", null])")},
                                            {"label", Json(label, "[null, 5]")},
                                            {"id", Json(text, R"(["7", "é"])")}}));
        ASSERT_EQ(rows.vertices, (Strings{"7||train|1 2", "é|5||3 4"})) << rows.status;
        EXPECT_EQ(rows.chunks[0].vertices().ids().kind(), v1::ValueColumn::KIND_TEXT);
      }
    }
  }
}

TEST(Parquet, OtherColumnsAreFeatures) {
  const auto point =
      arrow::struct_({arrow::field("a", arrow::int8()), arrow::field("b", arrow::int8())});
  const Rows rows =
      ReadNodes("n.parquet", Parquet({
                                 {"point", Json(point, "[[1, 2]]")},
                                 {"id", Json(arrow::int64(), "[9007199254740993]")},
                                 {"x", Json(arrow::float64(), "[0.5]")},
                                 {"zip", Json(arrow::utf8(), R"(["02139"])")},
                                 {"flag", Json(arrow::boolean(), "[true]")},
                                 {"price", Json(arrow::decimal128(5, 2), R"(["1.25"])")},
                                 {"label", Json(arrow::null(), "[null]")},
                                 {"__index_level_0__", Json(arrow::int64(), "[8]")},
                             }));
  ASSERT_EQ(rows.vertices, Strings{"9007199254740993|||0.5 1 1.25"}) << rows.status;
  EXPECT_EQ(rows.FeatureColumns(), (Strings{"x", "zip", "flag", "price"}));
  EXPECT_EQ(rows.chunks[0].vertices().ids().kind(), v1::ValueColumn::KIND_INTEGER);
}

TEST(Parquet, NullsAndNansAreGaps) {
  const auto list = arrow::list(arrow::float64());
  for (const Array& array :
       {Json(list, "[[1], null]"), Json(list, "[[1], [null]]"), Json(arrow::int32(), "[1, null]"),
        Json(arrow::float32(), "[1, NaN]")}) {
    const Columns columns = {{"id", Json(arrow::int64(), "[1, 2]")}, {"x", array}};
    EXPECT_EQ(ReadNodes("n.parquet", Parquet(columns)).vertices, (Strings{"1|||1", "2|||nan"}));
  }
}

TEST(Parquet, TimestampsBecomeSeconds) {
  for (const Array& time : {Json(arrow::timestamp(arrow::TimeUnit::MILLI, "UTC"), "[86400500]"),
                            Json(arrow::date32(), "[1]")}) {
    const Array one = Json(arrow::int32(), "[1]");
    EXPECT_EQ(ReadEdges("e.parquet", Parquet({{"src", one}, {"dst", one}, {"time", time}})).edges,
              Strings{"1>1 time=86400"});
  }
}

TEST(Parquet, TimesAreRoundedDown) {
  const auto read = [](const Array& time) {
    const Array one = Json(arrow::int32(), "[1]");
    return ReadEdges("e.parquet", Parquet({{"src", one}, {"dst", one}, {"time", time}}));
  };
  EXPECT_EQ(read(Json(arrow::timestamp(arrow::TimeUnit::NANO), "[-1]")).edges,
            Strings{"1>1 time=-1"});
  EXPECT_EQ(read(Json(arrow::float64(), "[1400000000.75]")).edges, Strings{"1>1 time=1400000000"});
  ExpectBadInput(read(Json(arrow::float64(), "[0.75]")).status, "multiply the column");
}

TEST(Parquet, Int96TimesDoNotWrap) {
  const Array ends = Json(arrow::int32(), "[1, 2]");
  const Array times =
      Json(arrow::timestamp(arrow::TimeUnit::MICRO), R"(["9999-12-31", "1500-01-01"])");
  const std::string file =
      Parquet({{"src", ends}, {"dst", ends}, {"time", times}}, 2, /*int96=*/true);
  EXPECT_EQ(ReadEdges("e.parquet", file).edges,
            (Strings{"1>1 time=253402214400", "2>2 time=-14831769600"}));
}

TEST(Parquet, BadCellsNameTheRowAndColumn) {
  const auto expect = [](const std::string& name, const Array& array, std::string_view message) {
    Columns columns = {{name, array}};
    if (name != "id") columns.emplace_back("id", Json(arrow::int64(), "[1, 2]"));
    ExpectBadInput(ReadNodes("n.parquet", Parquet(columns, 1)).status, message);
  };
  const auto list = arrow::list(arrow::float64());
  expect("features", Json(list, "[[1, 2], [3]]"), "n.parquet, row 2, column features: has 1 value");
  expect("features", Json(list, "[[1], [1e39]]"), "row 2, column features: item 1 is inf");
  expect("features", Json(arrow::list(arrow::utf8()), "[[], []]"), "column features: has the type");
  expect("x", Json(arrow::float32(), "[1, Inf]"), "row 2, column x: 'inf' is not a finite");
  expect("id", Json(arrow::int64(), "[1, null]"), "row 2, column id: is empty");
  expect("id", Json(arrow::float64(), "[1, 1e16]"), "row 2, column id: 1e+16 is a floating-point");
  expect("id", Json(arrow::float32(), "[1, 16777216]"), "it may have been rounded");
  expect("id", Json(arrow::binary(), "[\"a\", \"\xff\"]"),
         R"(row 2, column id: '\xff' is not UTF)");
  expect("label", Json(list, "[[1], [2, 3]]"), "row 2, column label: has 2 values");
  expect("split", Json(arrow::int32(), "[0, 1]"), "column split: has the type int32");
}

class Results : public testing::Test {
 protected:
  // Sends everything but the predictions.
  void Start(const Strings& classes, bool text_classes) {
    writer_ = *ResultsWriter::Create(folder_.path() / "out");
    v1::DownloadResultsResponse piece;
    v1::VertexType& type = *piece.mutable_dataset()->add_vertex_types();
    type.mutable_classes()->Add(classes.begin(), classes.end());
    type.set_text_classes(text_classes);
    EXPECT_EQ(writer_->Add(piece), absl::OkStatus());
    for (const char* bytes : {"mo", "del"}) {
      piece.set_model(bytes);
      EXPECT_EQ(writer_->Add(piece), absl::OkStatus());
    }
    piece.set_report("{}");
    EXPECT_EQ(writer_->Add(piece), absl::OkStatus());
  }

  absl::Status Predict(const v1::ValueColumn& ids, int64_t rows, const std::vector<float>& logits) {
    v1::DownloadResultsResponse piece;
    piece.mutable_predictions()->set_rows(rows);
    *piece.mutable_predictions()->mutable_ids() = ids;
    piece.mutable_predictions()->set_logits(AsBytes(logits));
    return writer_->Add(piece);
  }

  absl::Status Predict(const std::vector<int64_t>& ids, const std::vector<float>& logits) {
    v1::ValueColumn column;
    column.set_kind(v1::ValueColumn::KIND_INTEGER);
    column.set_data(AsBytes(ids));
    return Predict(column, std::ssize(ids), logits);
  }

  void ExpectPredictions(const Columns& expected) const {
    const auto reader = parquet::arrow::OpenFile(
        arrow::io::BufferReader::FromString(folder_.Read("out/predictions.parquet")),
        arrow::default_memory_pool());
    const auto table = reader.ValueOrDie()->ReadTable().ValueOrDie();
    ASSERT_EQ(table->num_columns(), expected.size());
    for (const auto& [name, array] : expected) {
      EXPECT_TRUE(table->GetColumnByName(name)->ApproxEquals(arrow::ChunkedArray(array)))
          << table->ToString();
    }
  }

  std::set<std::string> Listing() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_.path() / "out")) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  ScratchFolder folder_;
  std::unique_ptr<ResultsWriter> writer_;
};

TEST_F(Results, KeepIntegerIdsAndLabels) {
  Start({"-1", "20"}, false);
  ASSERT_EQ(Predict({3, 5}, {1, 2, 4, 4}), absl::OkStatus());
  ASSERT_EQ(Predict({9007199254740993}, {-2, -1}), absl::OkStatus());
  EXPECT_FALSE(Listing().contains("model.safetensors"));
  ASSERT_EQ(writer_->Finish("job"), absl::OkStatus());
  EXPECT_EQ(Listing(), (std::set<std::string>{".cleave-files.json", "job.yaml", "model.safetensors",
                                              "predictions.parquet", "report.json"}));
  EXPECT_EQ(folder_.Read("out/model.safetensors"), "model");
  EXPECT_EQ(folder_.Read("out/report.json"), "{}");
  EXPECT_EQ(folder_.Read("out/job.yaml"), "job");
  ExpectPredictions(
      {{"id", Json(arrow::int64(), "[3, 5, 9007199254740993]")},
       {"prediction", Json(arrow::int64(), "[20, -1, 20]")},
       {"logits", Json(arrow::list(arrow::float32()), "[[1,2], [4,4], [-2,-1]]")},
       {"probabilities", Json(arrow::list(arrow::float32()),
                              "[[0.2689414,0.7310586], [0.5,0.5], [0.2689414,0.7310586]]")}});
}

TEST_F(Results, KeepTextIdsAndLabels) {
  Start({"01", "1"}, true);
  v1::ValueColumn ids;
  ids.set_kind(v1::ValueColumn::KIND_TEXT);
  ids.set_data("0077");
  ids.set_ends(AsBytes(std::vector<uint32_t>{3, 4}));
  ASSERT_EQ(Predict(ids, 2, {1, 0, 0, 1}), absl::OkStatus());
  ASSERT_EQ(writer_->Finish("job"), absl::OkStatus());
  ExpectPredictions({{"id", Json(arrow::utf8(), R"(["007", "7"])")},
                     {"prediction", Json(arrow::utf8(), R"(["01", "1"])")},
                     {"logits", Json(arrow::list(arrow::float32()), "[[1, 0], [0, 1]]")},
                     {"probabilities", Json(arrow::list(arrow::float32()),
                                            "[[0.7310586,0.2689414], [0.2689414,0.7310586]]")}});
}

TEST_F(Results, NameEdgesByTheirEndsAndIds) {
  Start({}, false);
  v1::DownloadResultsResponse piece;
  v1::Dataset& dataset = *piece.mutable_dataset();
  dataset.set_fingerprint("0 split by on");
  dataset.add_vertex_types();
  dataset.add_vertex_types()->set_id_type("uint64");
  dataset.add_edge_types()->set_to(1);
  dataset.mutable_edge_types(0)->mutable_rows()->set_id_type("decimal128(9, 0)");
  dataset.mutable_outputs()->set_edge_type(0);
  dataset.mutable_outputs()->set_kind(v1::Classes::KIND_VALUES);
  dataset.mutable_outputs()->add_names("stars");
  ASSERT_EQ(writer_->Add(piece), absl::OkStatus());
  v1::PredictionChunk& chunk = *piece.mutable_predictions();
  chunk.set_rows(1);
  chunk.set_logits(AsBytes(std::vector<float>{4.5}));
  for (int64_t id = 0;
       auto* ids : {chunk.mutable_sources(), chunk.mutable_destinations(), chunk.mutable_ids()}) {
    ids->set_kind(v1::ValueColumn::KIND_INTEGER);
    ids->set_data(AsBytes(std::vector<int64_t>{++id}));
  }
  ASSERT_EQ(writer_->Add(piece), absl::OkStatus());
  ASSERT_EQ(writer_->Finish("task: edge_regression\n"), absl::OkStatus());
  ExpectPredictions({{"src", Json(arrow::int64(), "[1]")},
                     {"dst", Json(arrow::uint64(), "[2]")},
                     {"id", Json(arrow::decimal128(9, 0), R"(["3"])")},
                     {"prediction", Json(arrow::float32(), "[4.5]")}});
  EXPECT_EQ(folder_.Read("out/job.yaml"), "task: edge_regression\nsplit: \"on\"\n");
}

TEST_F(Results, ReplaceAnEarlierRunsAndNothingElse) {
  Start({"0"}, false);
  ASSERT_EQ(Predict({1}, {1}), absl::OkStatus());
  ASSERT_EQ(writer_->Finish("earlier"), absl::OkStatus());
  folder_.Write("out/embeddings.parquet", "mine");
  Start({"0"}, false);
  ASSERT_EQ(writer_->Finish("job"), absl::OkStatus());
  EXPECT_EQ(Listing(), (std::set<std::string>{".cleave-files.json", "embeddings.parquet",
                                              "job.yaml", "model.safetensors", "report.json"}));
  EXPECT_EQ(folder_.Read("out/job.yaml"), "job");
}

TEST_F(Results, AFailedDownloadChangesNothing) {
  folder_.Write("out/report.json", "old");
  Start({"0", "1"}, false);
  ASSERT_EQ(Predict({1}, {1, 2}), absl::OkStatus());
  EXPECT_FALSE(Predict({2}, {1}).ok());
  EXPECT_FALSE(writer_->Finish("job").ok());
  writer_ = *ResultsWriter::Create(folder_.path() / "out");
  EXPECT_FALSE(writer_->Finish("job").ok());
  writer_.reset();
  EXPECT_EQ(Listing(), std::set<std::string>{"report.json"});
  EXPECT_EQ(folder_.Read("out/report.json"), "old");
}

TEST_F(Results, NeedAFolder) {
  ExpectBadInput(ResultsWriter::Create(folder_.Write("file", "")).status(), "cannot write results");
}

}  // namespace
}  // namespace cleave
