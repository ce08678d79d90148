// What the store does for a job on edges: the survey before it, and its results afterwards.

#include <algorithm>

#include "common/graph/text_hash.h"
#include "common/job/dataset_view.h"
#include "common/job/link_plan.h"
#include "graph_store/results.h"
#include "graph_store/survey/survey.h"
#include "tests/graph_store/edge_rows.h"

namespace cleave::store {
namespace {

class EdgeSurveyTest : public StoreTest {
 protected:
  static constexpr int64_t kIdSpacing = 7;

  // Labelled edges between different pairs, at different times. Ids differ from stable ids.
  static std::vector<TestEdge> Ratings() {
    std::mt19937 random(1);
    std::vector<TestEdge> edges(400);
    for (int64_t i = 0; TestEdge& edge : edges) {
      edge = {.source = i % 20 * kIdSpacing,
              .destination = (20 + i / 20) * kIdSpacing,
              .time = i,
              .split = static_cast<uint8_t>(kTrain + i % 3),
              .label = random() % 3 == 0 ? "100" : "200",
              .amount = static_cast<float>(random() % 1000) + 0.5F,
              .colour = random() % 2 == 0 ? "red" : "blue"};
      ++i;
    }
    return edges;
  }

  v1::SurveyDatasetResponse Survey(const EdgeFile& file, const std::vector<TestEdge>& edges,
                                   const std::string& task) {
    dataset = Import({.edges = {file.Of(edges)}}).value();
    *request.mutable_dataset() = dataset.ref();
    request.mutable_config()->set_task(task);
    v1::Classes& outputs = *request.mutable_outputs();
    outputs.Clear();
    outputs.set_vertex_type(-1);
    if (task == "link_prediction") {
      outputs.set_kind(v1::Classes::KIND_EMBEDDINGS);
    } else {
      outputs.set_edge_type(0);
      if (task == "edge_regression") outputs.set_kind(v1::Classes::KIND_VALUES);
    }
    v1::SurveyDatasetResponse response;
    EXPECT_EQ(SurveyDataset(*database, request, response), absl::OkStatus());
    return response;
  }

  // The split of the last survey's job, found from the input's rows and not from the store.
  std::vector<Split> SplitsOf(const EdgeFile& file, const std::vector<TestEdge>& edges) const {
    std::vector<TypedEdge> typed;
    for (const TestEdge& edge : edges) {
      TypedEdge own = {.source = static_cast<int32_t>(edge.source / kIdSpacing),
                       .destination = static_cast<int32_t>(edge.destination / kIdSpacing),
                       .split = file.splits ? static_cast<Split>(edge.split) : Split::kNone,
                       .time = file.times ? edge.time : kTimeless,
                       .label = 0};
      typed.push_back(own);
      std::swap(own.source, own.destination);
      own.added = true;
      if (file.undirected) typed.push_back(own);
    }
    std::vector<uint64_t> hashes;
    for (const int64_t vertex : Sequence(VertexCount(dataset))) {
      hashes.push_back(HashId(vertex * kIdSpacing));
    }
    EdgeSplit split =
        EdgeSplitOf(CompileLinks(request.config(), dataset), /*trains=*/true, TypesOf(dataset), {});
    split.Settle([&](const TakeEdge& take) { std::ranges::for_each(typed, take); }, hashes);
    std::vector<Split> splits;
    for (const TypedEdge& edge : typed) {
      if (!edge.added) splits.push_back(split.Of(edge));
    }
    return splits;
  }

  v1::Dataset dataset;
  v1::SurveyDatasetRequest request;
};

TEST_F(EdgeSurveyTest, FitsOnTheJobsTrainingEdgesAndNoOthers) {
  for (const EdgeFile& file :
       {EdgeFile{.undirected = true}, EdgeFile{.times = true}, EdgeFile{.splits = true}}) {
    for (const std::string task : {"edge_classification", "edge_regression", "link_prediction"}) {
      SCOPED_TRACE(task);
      std::vector<TestEdge> edges = Ratings();
      v1::SurveyDatasetResponse found = Survey(file, edges, task);
      const std::vector<Split> splits = SplitsOf(file, edges);
      std::vector<int64_t> train(2), val(2);
      double amounts = 0;
      for (size_t i = 0; TestEdge& edge : edges) {
        const Split split = splits[i++];
        if (split == Split::kValidation) ++val[edge.label == "100" ? 0 : 1];
        if (split == Split::kTrain) {
          ++train[edge.label == "100" ? 0 : 1];
          amounts += *edge.amount;
          continue;
        }
        edge.label = "100";
        edge.amount = 1e6;
        edge.colour = "green";
      }
      const auto trained = static_cast<double>(train[0] + train[1]);
      ASSERT_LT(trained, 360);
      EXPECT_NEAR(found.encoders().edge_features().columns(0).numbers(0).mean(), amounts / trained,
                  1e-6);
      if (task == "edge_classification") {
        EXPECT_THAT(found.train_counts(), testing::ElementsAreArray(train));
        EXPECT_THAT(found.val_counts(), testing::ElementsAreArray(val));
      } else if (task == "edge_regression") {
        EXPECT_NEAR(found.encoders().targets().at(0).mean(), 100 + 100 * train[1] / trained, 1e-6);
      }
      EXPECT_THAT(found.revealing_columns(), testing::IsEmpty());
      v1::SurveyDatasetResponse after = Survey(file, edges, task);
      found.clear_val_counts();
      after.clear_val_counts();
      EXPECT_EQ(after.DebugString(), found.DebugString());
    }
  }
}

TEST_F(EdgeSurveyTest, HoldsOutOnlyWhatTheStartingWeightsHaveNotSeen) {
  request.set_trained_before(380);
  const auto found = Survey({.times = true}, Ratings(), "edge_classification");
  EXPECT_EQ(found.train_counts(0) + found.train_counts(1), 380);
}

TEST_F(EdgeSurveyTest, FindsAColumnThatGivesTheLabelAway) {
  std::vector<TestEdge> edges = Ratings();
  for (TestEdge& edge : edges) edge.colour = edge.label == "100" ? "red" : "blue";
  EXPECT_THAT(Survey({}, edges, "edge_classification").revealing_columns(),
              testing::ElementsAre("colour"));
  request.mutable_outputs()->set_edge_type(1);
  v1::SurveyDatasetResponse response;
  EXPECT_THAT(SurveyDataset(*database, request, response), IsBadInput("no edge type 1"));
}

class EdgeResultsTest : public StoreTest {
 protected:
  using Row = std::tuple<std::string, std::string, std::string, float>;

  void SetUp() override {
    StoreTest::SetUp();
    results = std::make_unique<Results>(*database, attempts);
    commit.mutable_attempt()->set_job_id("job");
    commit.mutable_attempt()->set_number(1);
    commit.mutable_dataset()->set_name("graph");
    commit.mutable_classes()->set_kind(v1::Classes::KIND_VALUES);
    commit.mutable_classes()->add_names("label");
    commit.mutable_classes()->set_edge_type(0);
    ASSERT_OK(attempts.Hold(commit.attempt()));
  }
  void TearDown() override {
    results.reset();
    StoreTest::TearDown();
  }

  static int64_t KeyOf(int64_t destination, bool held_out, int64_t place) {
    return (destination << 32) + (held_out ? int64_t{1} << 31 : 0) + place;
  }

  absl::Status Write(int rank, const std::vector<int64_t>& keys, const std::vector<float>& logits) {
    v1::WriteResultsRequest message;
    *message.mutable_attempt() = commit.attempt();
    *message.mutable_dataset() = commit.dataset();
    message.set_rank(rank);
    message.set_width(1);
    message.set_vertices(Packed(keys));
    message.set_logits(Packed(logits));
    return results->Write(Replay(std::vector{message}));
  }

  std::vector<Row> Download() {
    std::vector<v1::DownloadResultsResponse> pieces;
    EXPECT_EQ(results->Download("job", Into(pieces)), absl::OkStatus());
    std::vector<Row> rows;
    for (const v1::DownloadResultsResponse& piece : pieces) {
      const v1::PredictionChunk& chunk = piece.predictions();
      const auto sources = Strings(chunk.sources());
      const auto destinations = Strings(chunk.destinations());
      const auto ids = Strings(chunk.ids());
      const auto logits = Unpacked<float>(chunk.logits());
      for (int64_t row = 0; row < chunk.rows(); ++row) {
        rows.emplace_back(sources.at(row), destinations.at(row), chunk.has_ids() ? ids.at(row) : "",
                          logits.at(row));
      }
    }
    return rows;
  }

  HeldAttempts attempts;
  std::unique_ptr<Results> results;
  v1::CommitResultsRequest commit;
};

TEST_F(EdgeResultsTest, EveryGivenEdgeComesBackUnderItsIdsAfterTheDatasetIsDeleted) {
  std::mt19937 random(1);
  const EdgeFile file = {.splits = true, .ids = true, .undirected = true};
  const std::vector<TestEdge> given = RandomTestEdges(random, file, 50'000, 300, {"a"});
  ASSERT_OK(Import({.edges = {file.Of({given.begin(), given.end() - 100})}}).status());
  ASSERT_OK(
      Import({.edges = {file.Of({given.end() - 100, given.end()})}, .append = true}).status());
  // Each edge's prediction is its amount.
  std::vector<std::pair<int64_t, float>> predictions;
  for (const bool held_out : {false, true}) {
    std::map<int64_t, int64_t> places;
    for (const TestEdge& edge : ReadTestEdges(*database, "graph", held_out)) {
      const int64_t key = KeyOf(edge.destination, held_out, places[edge.destination]++);
      // A row for an added reverse is allowed, and left out.
      if (!edge.added || random() % 2 == 0) predictions.emplace_back(key, edge.amount.value_or(-1));
    }
  }
  std::ranges::shuffle(predictions, random);
  for (int rank = 0; rank < 2; ++rank) {
    std::vector<int64_t> keys;
    std::vector<float> logits;
    for (size_t i = rank; i < predictions.size(); i += 2) {
      keys.push_back(predictions[i].first);
      logits.push_back(predictions[i].second);
    }
    if (rank == 1) {
      EXPECT_THAT(results->Commit(commit),
                  Fails(absl::StatusCode::kFailedPrecondition, "of 50000 edges"));
    }
    ASSERT_OK(Write(rank, keys, logits));
  }
  ASSERT_OK(results->Commit(commit));
  ASSERT_OK(DeleteDataset(*database, "graph"));

  std::vector<Row> expected;
  expected.reserve(given.size());
  for (const TestEdge& edge : given) {
    expected.emplace_back(std::to_string(edge.source), std::to_string(edge.destination), edge.id,
                          edge.amount.value_or(-1));
  }
  std::vector<Row> rows = Download();
  std::ranges::sort(rows);
  std::ranges::sort(expected);
  EXPECT_TRUE(rows == expected);
}

TEST_F(EdgeResultsTest, KeysCountThroughVertexTypesAndMustNameTheTargetsEdges) {
  v1::EdgeChunk rated = Edges(Texts({"bob", "ann"}), Integers({70, 50}));
  rated.set_type("rated");
  rated.set_from("a_user");
  rated.set_to("film");
  rated.set_undirected(true);
  ASSERT_OK(Import({.edges = {rated}}).status());
  const int64_t first = KeyOf(2, false, 0);
  EXPECT_THAT(Write(0, {first, first}, {1, 2}), IsBadInput("twice"));
  EXPECT_THAT(Write(0, {KeyOf(4, false, 0)}, {1}), IsBadInput("the results name vertex"));
  for (const int64_t wrong : {KeyOf(0, false, 0), KeyOf(3, true, 0), KeyOf(3, false, 1)}) {
    ASSERT_OK(Write(0, {wrong, first}, {1, 2}));
    EXPECT_THAT(results->Commit(commit),
                Fails(absl::StatusCode::kFailedPrecondition, "of the predicted type"));
  }
  ASSERT_OK(Write(0, {KeyOf(3, false, 0), first}, {1, 2}));
  ASSERT_OK(results->Commit(commit));
  EXPECT_THAT(Download(), testing::ElementsAre(Row("ann", "50", "", 2), Row("bob", "70", "", 1)));
}

TEST_F(EdgeResultsTest, KeysIntoTheFirstVertexLookLikeVertexNumbers) {
  ASSERT_OK(Import({.edges = {Edges(Integers({5, 6}), Integers({4, 4}))}}).status());
  ASSERT_OK(Write(0, {1, 0}, {1, 2}));
  ASSERT_OK(results->Commit(commit));
  EXPECT_THAT(Download(), testing::ElementsAre(Row("5", "4", "", 2), Row("6", "4", "", 1)));
}

}  // namespace
}  // namespace cleave::store
