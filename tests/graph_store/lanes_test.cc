// Reads that the shards serve together, against the same reads of a store of one shard.

#include <map>
#include <random>

#include "graph_store/direct_reads.h"
#include "graph_store/placement.h"
#include "graph_store/survey/survey.h"
#include "tests/graph_store/edge_rows.h"
#include "tests/graph_store/sharded_fixture.h"

namespace cleave::store {
namespace {

// A stream's arrays, each joined over all its messages, by the field's name.
using JoinedArrays = std::map<std::string, std::string>;

void JoinArrays(const google::protobuf::Message& message, JoinedArrays& arrays) {
  const google::protobuf::Reflection& values = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  values.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->type() == field->TYPE_MESSAGE) JoinArrays(values.GetMessage(message, field), arrays);
    if (field->type() != field->TYPE_BYTES) continue;
    arrays[std::string(field->name())] += values.GetString(message, field);
  }
}

JoinedArrays ReadUndivided(const Database& database, const v1::GraphRead& read) {
  JoinedArrays arrays;
  const auto join = [&](const google::protobuf::Message& message) {
    JoinArrays(message, arrays);
    return absl::OkStatus();
  };
  absl::Status status;
  if (read.has_vertices()) status = ReadVertices(database, read.vertices(), join);
  if (read.has_topology()) status = ReadTopology(database, read.topology(), join);
  if (read.has_features()) status = ReadFeatures(database, read.features(), join);
  if (read.has_edge_features()) status = ReadEdgeFeatures(database, read.edge_features(), join);
  if (read.has_layout()) status = ReadLayout(database, read.layout().layout(), false, join);
  EXPECT_EQ(status, absl::OkStatus());
  return arrays;
}

class LanesTest : public ShardsTest {
 protected:
  static constexpr int kVertices = kStripeValues + 3000;
  static constexpr int kWidth = 16;

  // Vertices with features and a category, and edges with every attribute. Many go to one hub.
  Input RandomInput(int64_t first, int vertices, int edge_count) {
    std::vector<int64_t> ids = Sequence(vertices);
    std::vector<std::string> names;
    names.reserve(ids.size());
    for (int64_t& id : ids) names.push_back("c" + std::to_string((id += first) % 30));
    std::vector<float> features(ids.size() * kWidth);
    for (float& feature : features) feature = static_cast<float>(random() % 1000);
    v1::VertexChunk chunk = Vertices(Integers(ids));
    chunk.set_features(Packed(features));
    chunk.set_feature_width(kWidth);
    *chunk.mutable_labels() = Texts(names);
    *chunk.add_cells() = Texts(names, v1::ValueColumn::KIND_TEXT);
    for (const auto kind : {v1::Column::KIND_VECTOR, v1::Column::KIND_CATEGORY}) {
      v1::Column& column = *chunk.add_columns();
      column.set_name(v1::Column::Kind_Name(kind));
      column.set_kind(kind);
      if (kind == v1::Column::KIND_VECTOR) column.set_width(kWidth);
    }
    const EdgeFile file = {.types = true, .times = true, .splits = true};
    auto edges = RandomTestEdges(random, file, edge_count, first + vertices, {"a", "b"});
    for (size_t edge = 0; edge < edges.size(); ++edge) {
      if (edge % 3 == 0) edges[edge].destination = kVertices / 3;
      if (edge % 10 != 0) edges[edge].split = kTrain;
    }
    return {.vertices = {chunk}, .edges = {file.Of(edges)}};
  }

  // To both stores, with a layout of two parts.
  void Store(const Input& input) {
    for (int store = 0; store < 2; ++store, database.swap(plain)) {
      const absl::StatusOr<v1::Dataset> dataset = Import(input);
      ASSERT_OK(dataset.status());
      std::mt19937 same(1);
      std::vector<int32_t> owners;
      std::vector<int32_t> rows;
      for (std::array<int32_t, 2> sizes = {};
           std::ssize(owners) < dataset->vertex_types(0).count();) {
        rows.push_back(sizes[owners.emplace_back(same() % 2)]++);
      }
      ASSERT_OK(PutLayout(Layout(2), owners, rows));
    }
  }

  std::vector<v1::GraphRead> EveryKindOfRead() {
    std::vector<v1::GraphRead> reads;
    *reads.emplace_back().mutable_vertices()->mutable_dataset() = Layout(1).dataset();
    *reads.emplace_back().mutable_layout()->mutable_layout() = Layout(2);
    const v1::Selection part = Part(Layout(2), 1);
    for (const bool held_out : {false, true}) {
      v1::ReadTopologyRequest& edges = *reads.emplace_back().mutable_topology();
      *edges.mutable_selection() = held_out ? part : Part(Layout(1));
      edges.set_with_times(true);
      edges.set_held_out(held_out);
      edges.set_with_labels(held_out);
    }
    *reads.emplace_back().mutable_edge_features()->mutable_selection() = part;
    *reads.emplace_back().mutable_features() = FeaturesOf(part);
    v1::SurveyDatasetRequest question;
    *question.mutable_dataset() = Layout(1).dataset();
    v1::SurveyDatasetResponse survey;
    EXPECT_EQ(SurveyDataset(*plain, question, survey), absl::OkStatus());
    v1::ReadFeaturesRequest& encoded = *reads.emplace_back().mutable_features() = FeaturesOf(part);
    *encoded.mutable_encoders() = survey.encoders();
    return reads;
  }

  // With `fails`, each lane's shard is down after one message, and the lane's next shard goes on.
  JoinedArrays ReadInLanes(const v1::GraphRead& read, bool fails = false) {
    const Snapshot snapshot(*database);
    const v1::OpenReadResponse opened = OpenRead(snapshot, read).value();
    EXPECT_EQ(opened.lanes_size(), kShards);
    v1::ReadLaneRequest request;
    *request.mutable_read() = read;
    *request.mutable_view() = opened.view();
    request.set_lanes(kShards);
    std::array<std::vector<v1::ReadLaneResponse>, kShards> lanes;
    for (int lane = 0; lane < kShards; ++lane) {
      request.set_lane(lane);
      for (int server = 0; server < (fails ? 2 : 1); ++server) {
        lanes[lane].resize(server);
        request.set_skip(server);
        down = server == 0 ? -1 : lane;
        LaneReader reader(*At(opened.lanes(lane).servers(server).shard()));
        EXPECT_EQ(reader.Read(request, Into(lanes[lane])), absl::OkStatus());
      }
    }
    down = -1;
    JoinedArrays arrays;
    std::array<size_t, kShards> next = {};
    for (int lane = 0; next[lane] < lanes[lane].size();) {
      const v1::ReadLaneResponse& message = lanes[lane][next[lane]++];
      JoinArrays(message, arrays);
      if (message.response_case() == message.RESPONSE_NOT_SET) lane = (lane + 1) % kShards;
    }
    for (int lane = 0; lane < kShards; ++lane) EXPECT_EQ(next[lane], lanes[lane].size());
    return arrays;
  }

  void ExpectSameReads(bool fails) {
    for (const v1::GraphRead& read : EveryKindOfRead()) {
      const JoinedArrays expected = ReadUndivided(*plain, read);
      EXPECT_FALSE(expected.empty());
      EXPECT_TRUE(ReadInLanes(read, fails) == expected) << "read " << read.request_case();
    }
  }

  void TearDown() override {
    plain.reset();
    ShardsTest::TearDown();
  }

  std::mt19937 random{1};
  std::unique_ptr<Database> plain;
};

TEST_F(LanesTest, GiveTheSameArraysAsOneShardEvenIfTheirShardsFail) {
  plain = Database::Open(folder + "/plain").value();
  copies = 2;
  ReopenSharded();
  Store(RandomInput(0, kVertices, 3 * kStripeValues + 30'000));
  ExpectSameReads(/*fails=*/false);

  // It replaces some vertices, and adds others.
  Input append = RandomInput(kVertices - 500, 6000, 5000);
  append.append = true;
  Store(append);
  ExpectSameReads(/*fails=*/true);
}

TEST_F(LanesTest, AShardHasEveryColumnOfItsStripes) {
  v1::VertexChunk vertices = Vertices(Integers(Sequence(kVertices)));
  vertices.set_features(Packed(std::vector<float>(size_t{kVertices} * 15, 1)));
  vertices.set_feature_width(15);
  ASSERT_OK(Import({.vertices = {vertices}}).status());
  calls_between_shards = 0;
  v1::GraphRead read;
  *read.mutable_features() = FeaturesOf(Part(Layout(1)));
  EXPECT_EQ(ReadInLanes(read)["features"], vertices.features());
  *read.mutable_vertices()->mutable_dataset() = Layout(1).dataset();
  EXPECT_EQ(ReadInLanes(read)["degrees"].size(), kVertices * sizeof(int64_t));
  EXPECT_EQ(calls_between_shards, 0);
}

TEST_F(LanesTest, ABadRequestIsRefused) {
  ASSERT_OK(Import({.edges = {Edges(Integers({0}), Integers({1}))}}).status());
  v1::ReadLaneRequest request;
  *request.mutable_read()->mutable_topology()->mutable_selection() = Part(Layout(1));
  *request.mutable_view() = OpenRead(Snapshot(*database), request.read()).value().view();
  std::vector<v1::ReadLaneResponse> messages;
  LaneReader reader(*At(1));
  EXPECT_THAT(reader.Read(request, Into(messages)), IsBadInput("has no lane 0"));
  request.set_lanes(1);
  request.mutable_view()->clear_objects();
  EXPECT_THAT(reader.Read(request, Into(messages)), IsBadInput("lacks object"));
}

}  // namespace
}  // namespace cleave::store
