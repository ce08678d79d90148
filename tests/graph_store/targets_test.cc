// Vertices' times, tables of targets, and what the survey and results make of them.

#include <cmath>
#include <random>

#include "common/columns/encoders.h"
#include "graph_store/compaction/compaction.h"
#include "graph_store/edge_columns.h"
#include "graph_store/results.h"
#include "graph_store/survey/survey.h"
#include "tests/graph_store/table_rows.h"

namespace cleave::store {
namespace {

using testing::ElementsAre;

class TargetsTest : public TablesTest {
 protected:
  v1::SurveyDatasetResponse Survey(v1::Classes::Kind kind = v1::Classes::KIND_UNSPECIFIED) {
    survey.mutable_dataset()->set_name("graph");
    survey.mutable_outputs()->set_kind(kind);
    v1::SurveyDatasetResponse response;
    EXPECT_EQ(SurveyDataset(*database, survey, response), absl::OkStatus());
    return response;
  }

  std::vector<float> Inputs(const v1::Encoders& encoders, int type = 0) {
    v1::ReadFeaturesRequest request = FeaturesOf(Part(Layout(1), 0, type));
    *request.mutable_encoders() = encoders;
    std::vector<v1::ReadFeaturesResponse> pieces;
    EXPECT_EQ(ReadFeatures(*database, request, Into(pieces)), absl::OkStatus());
    return Joined<float>(pieces, &v1::ReadFeaturesResponse::features);
  }

  v1::SurveyDatasetRequest survey;
  const Table users = Table("user", {30, 10, 20}).Number({1, 2, 3}).Times({5, kTimeless, 1});
};

TEST_F(TargetsTest, ATimeIsAFeatureOnlyIfStatedOrAlone) {
  const v1::VertexType type = ImportTables({users})->vertex_types(0);
  EXPECT_TRUE(type.timed());
  EXPECT_EQ(type.columns(1).left_out(), v1::Column::LEFT_OUT_TIME);
  EXPECT_THAT(VertexTimes(), ElementsAre(kTimeless, 1, 5));
  EXPECT_EQ(EncodedWidth(Survey().encoders().vertex_types(0)), 1);
  ASSERT_OK(ImportTables({Table("user", {1}).Number({1}).Times({5}, /*stated=*/true)}).status());
  EXPECT_EQ(EncodedWidth(Survey().encoders().vertex_types(0)), 2 + kCalendarInputs);

  // A time from a key is encoded as the one that it came from.
  ASSERT_OK(ImportTables({Table("a", {1, 2}).Times({100, 90'000}),
                          Table("b", {1, 2}).Key("a", {"1", "2"}, true)})
                .status());
  const v1::Encoders encoders = Survey().encoders();
  EXPECT_EQ(Inputs(encoders, 0).size(), 2 * (1 + kCalendarInputs));
  EXPECT_EQ(Inputs(encoders, 1), Inputs(encoders, 0));
}

TEST_F(TargetsTest, AModelThatHadTheTimeAsANumberGetsTheSameInputs) {
  const std::vector<int64_t> times = {1999, 2005, 2020};
  ASSERT_OK(ImportTables({Table("", {1, 2, 3}).Number({1999, 2005, 2020}, "time")}).status());
  const v1::Encoders fitted = Survey().encoders();
  const std::vector<float> inputs = Inputs(fitted);
  // Such a dataset takes an append that calls the column its time.
  ASSERT_OK(AppendTables({Table("", {4}).Times({2021})}).status());
  EXPECT_THAT(Features(), ElementsAre(1999, 2005, 2020, 2021));

  const v1::Dataset timed = ImportTables({Table("", {1, 2, 3}).Times(times)}).value();
  EXPECT_EQ(Inputs(fitted), inputs);
  EXPECT_THAT(Inputs(EncodersAsStored(timed).value()), ElementsAre(1999, 2005, 2020));
  // Weights without encoders never had a time that the user's list of features left out.
  EXPECT_EQ(EncodedWidth(EncodersAsStored(*ImportTables({users}))->vertex_types(0)), 1);
  Table unlisted = users;
  unlisted.chunk.mutable_columns(0)->clear_stated();
  EXPECT_THAT(EncodersAsStored(*ImportTables({unlisted})).status(),
              IsBadInput("kinds: {time: number}"));
}

TEST_F(TargetsTest, AreSortedByVertexAndTimeAndDescribeTheirType) {
  const Table targets = Table("user", {30, 10, 30, 20})
                            .Targets({9, -4, 5, 7})
                            .Labels({"b", "a", "a", ""})
                            .Splits({kTest, kVal, kTrain, kTrain});
  const v1::VertexType type = ImportTables({targets, users})->vertex_types(0);
  EXPECT_EQ(type.targets(), 4);
  EXPECT_EQ(type.labelled(), 3);
  EXPECT_EQ(type.splits().train(), 1);
  EXPECT_FALSE(type.split_generated());
  EXPECT_THAT(type.classes(), ElementsAre("a", "b"));
  const StoredTargets stored = TargetArrays();
  EXPECT_THAT(stored.vertices, ElementsAre(0, 1, 2, 2));
  EXPECT_THAT(stored.times, ElementsAre(-4, 7, 5, 9));
  EXPECT_THAT(stored.labels, ElementsAre(0, -1, 0, 1));
  EXPECT_THAT(stored.splits, ElementsAre(kVal, kNoSplit, kTrain, kTest));
  EXPECT_THAT(Unpacked<int32_t>(VertexArrays().labels()), ElementsAre(-1, -1, -1));
  EXPECT_THAT(Unpacked<uint8_t>(VertexArrays().splits()), ElementsAre(kNoSplit, kNoSplit, kTrain));
}

TEST_F(TargetsTest, KeepValuesAndSeveralSplitsThroughAppendsAndCompaction) {
  Table targets = Table("user", {10, 20}).Targets({3, 3}).Values({0.5, 7}).Splits({kTrain, kVal});
  targets.chunk.add_split_names("one");
  targets.chunk.add_split_names("two");
  targets.chunk.add_more_splits(Packed<uint8_t>({kTest, kTrain}));
  ASSERT_OK(ImportTables({users, targets}).status());
  // A question that has been answered keeps its answer.
  ASSERT_OK(AppendTables({Table("user", {10, 10}).Targets({3, 1})}).status());
  ASSERT_OK(AppendTables({Table("user", {20}).Targets({3}).Labels({"8"}),
                          Table("user", {40}).Number({1}).Times({2})})
                .status());
  v1::CompactDatasetRequest compaction;
  compaction.set_name("graph");
  ASSERT_OK(CompactDataset(*database, compaction).status());
  EXPECT_THAT(TargetArrays().values, ElementsAre(testing::IsNan(), 0.5, 8));
  EXPECT_THAT(TargetArrays().splits, ElementsAre(kNoSplit, kTrain, kVal));
  EXPECT_THAT(TargetArrays(0, "two").splits, ElementsAre(kNoSplit, kTest, kTrain));

  EXPECT_EQ(AppendTables({Table("user", {20}).Targets({3}).Removed()})->vertex_types(0).targets(),
            2);
  const v1::VertexType none = AppendTables({Table("user", {10}).Removed()})->vertex_types(0);
  EXPECT_EQ(none.targets() + none.labelled() + none.value_names_size(), 0);
  ASSERT_OK(CompactDataset(*database, compaction).status());
}

TEST_F(TargetsTest, BadRowsAreNamedAndCounted) {
  const auto refusal = [&](const std::vector<int64_t>& ids, const std::vector<int64_t>& times) {
    return ImportTables({users, Table("user", ids).Targets(times)}).status();
  };
  EXPECT_THAT(refusal({10, 11, 12}, {9, 9, 9}),
              IsBadInput("targets.csv, row 3, column id: unknown vertex '11' of type 'user'. In "
                         "all, 2 rows are"));
  EXPECT_THAT(refusal({10, 20}, {9, kTimeless}),
              IsBadInput("row 3, column time: the time is missing. In all, 1 row is"));
  EXPECT_THAT(refusal({30}, {4}), IsBadInput("is at 4, but vertex '30' exists only from 5"));
  EXPECT_THAT(refusal({10, 20, 10}, {9, 9, 9}),
              IsBadInput("row 4: repeated target: targets.csv, row 2 has the same id and time"));
  const Table target = Table("user", {30}).Targets({5}).Labels({"a"});
  const Table labelled = Table(users).Labels({"a", "", ""});
  EXPECT_THAT(ImportTables({labelled, target}).status(), IsBadInput("labels or a split of their"));
  EXPECT_THAT(ImportTables({users, Table("usr", {30}).Targets({5})}).status(),
              IsBadInput("is 'usr', and must be one of 'user'"));

  ASSERT_OK(ImportTables({users, target}).status());
  EXPECT_THAT(AppendTables({labelled}).status(), IsBadInput("labels or a split of their"));
  EXPECT_THAT(AppendTables({Table("user", {30}).Number({1}).Times({6})}).status(),
              IsBadInput("later than 1 of their stored targets"));
  EXPECT_THAT(AppendTables({target, target}).status(), IsBadInput("repeated target"));
}

TEST_F(TargetsTest, ADrawnSplitHoldsOutTheLatestAndAnAppendMovesNothing) {
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    const bool as_table = round % 2 == 0;
    const int64_t count = round < 2 ? 3 : 100;
    const int64_t distinct = round < 6 ? 3 : 100;
    std::vector<int64_t> times = Sequence(count);
    for (int64_t& time : times) time %= distinct;
    std::ranges::shuffle(times, random);
    const auto tables = [&](const std::vector<int64_t>& ids, const std::vector<int64_t>& own) {
      const std::vector<std::string> labels(ids.size(), "a");
      if (!as_table) return std::vector{Table("", ids).Times(own).Labels(labels)};
      return std::vector{Table("", ids), Table("", ids).Targets(own).Labels(labels)};
    };
    const auto splits = [&] {
      return as_table ? TargetArrays().splits : Unpacked<uint8_t>(VertexArrays().splits());
    };
    EXPECT_TRUE(ImportTables(tables(Sequence(count), times))->vertex_types(0).split_by_time());
    const int64_t validation = distinct == 3 ? 1 : 80;
    const int64_t test = distinct == 3 ? 2 : 90;
    std::vector<uint8_t> expected;
    expected.reserve(times.size());
    for (const int64_t time : times) {
      expected.push_back(time < validation ? kTrain : time < test ? kVal : kTest);
    }
    EXPECT_EQ(splits(), expected);
    ASSERT_OK(AppendTables(tables({200, 201, 202}, {500, validation, -1})).status());
    expected.insert(expected.end(), {kTest, kVal, kTrain});
    EXPECT_EQ(splits(), expected);
  }
}

TEST_F(TargetsTest, OfTwoTimesTheEarlierIsTrainedOnAndIdsDivideTheLater) {
  for (const bool as_table : {true, false}) {
    const auto tables = [&](const std::vector<int64_t>& ids) {
      std::vector<int64_t> times = ids;
      for (int64_t& time : times) time %= 2;
      const std::vector<std::string> labels(ids.size(), "a");
      if (!as_table) return std::vector{Table("", ids).Times(times).Labels(labels)};
      return std::vector{Table("", ids), Table("", ids).Targets(times).Labels(labels)};
    };
    const auto splits = [&] {
      return as_table ? TargetArrays().splits : Unpacked<uint8_t>(VertexArrays().splits());
    };
    const std::vector<int64_t> ids = Sequence(200);
    EXPECT_TRUE(ImportTables(tables(ids))->vertex_types(0).split_by_time());
    const std::vector<uint8_t> whole = splits();
    for (const int64_t id : ids) EXPECT_EQ(whole[id] == kTrain, id % 2 == 0);
    EXPECT_GT(std::ranges::count(whole, kVal), 30);
    EXPECT_GT(std::ranges::count(whole, kTest), 30);

    ASSERT_OK(ImportTables(tables(Sequence(100))).status());
    ASSERT_OK(AppendTables(tables(std::vector(ids.begin() + 100, ids.end()))).status());
    EXPECT_EQ(splits(), whole);
  }
}

TEST_F(TargetsTest, OneTimeIsSplitByIds) {
  const std::vector<int64_t> times(100, 7);
  const std::vector<std::string> labels(100, "a");
  ASSERT_OK(ImportTables({Table("", Sequence(100)).Labels(labels)}).status());
  const auto by_ids = Unpacked<uint8_t>(VertexArrays().splits());
  const auto dataset = ImportTables(
      {Table("", Sequence(100)), Table("", Sequence(100)).Targets(times).Labels(labels)});
  EXPECT_FALSE(dataset->vertex_types(0).split_by_time());
  EXPECT_EQ(TargetArrays().splits, by_ids);
}

TEST_F(TargetsTest, NothingAfterTheLatestTrainingTargetChangesTheEncoders) {
  const auto surveyed = [&](float future) {
    Input input = InputOf({Table("a", {1, 2, 3}).Number({100, 300, future}).Times({2, 10, 11}),
                           Table("b", {1, 2, 3}).Number({future, 40, 80}).Times({12, -5, 10}),
                           Table("a", {1, 1, 2, 3})
                               .Targets({4, 10, 20, 30})
                               .Values({1000, 3000, future, future})
                               .Splits({kTrain, kTrain, kVal, kTest})});
    v1::EdgeChunk& edges =
        input.edges.emplace_back(Edges(Integers({1, 1, 2}), Integers({2, 2, 3})));
    edges.set_from("a");
    edges.set_to("b");
    edges.set_times(Packed<int64_t>({-20, 10, 11}));
    *edges.mutable_attributes() = Table("", {0, 0, 0}).Number({500, 700, future}).chunk;
    edges.mutable_attributes()->clear_ids();
    EXPECT_EQ(Import(input).status(), absl::OkStatus());
    return Survey(v1::Classes::KIND_VALUES).encoders();
  };
  const v1::Encoders encoders = surveyed(1);
  EXPECT_EQ(encoders.vertex_types(0).columns(0).numbers(0).mean(), 200);
  EXPECT_EQ(encoders.vertex_types(1).columns(0).numbers(0).mean(), 60);
  EXPECT_EQ(encoders.edge_features().columns(0).numbers(0).mean(), 600);
  EXPECT_EQ(encoders.targets(0).mean(), 2000);
  EXPECT_EQ(encoders.time_span(), 30);
  EXPECT_EQ(surveyed(1e6).SerializeAsString(), encoders.SerializeAsString());
}

TEST_F(TargetsTest, ALinkJobFitsOnNoVertexAfterItsFirstHeldOutEdge) {
  Input input = InputOf({Table("", {0, 1, 2}).Number({100, 300, 1e6}).Times({0, 80, 81})});
  input.edges = {
      Edges(Integers(std::vector<int64_t>(100, 0)), Integers(std::vector<int64_t>(100, 1)))};
  input.edges[0].set_times(Packed(Sequence(100)));
  ASSERT_OK(Import(input).status());
  survey.mutable_config()->set_task("link_prediction");
  const v1::Encoders encoders = Survey(v1::Classes::KIND_EMBEDDINGS).encoders();
  EXPECT_EQ(encoders.vertex_types(0).columns(0).numbers(0).mean(), 200);
  EXPECT_EQ(encoders.time_span(), 79);
}

TEST_F(TargetsTest, OnlyAColumnThatGivesTheLabelAwayIsReported) {
  // Each vertex has one label at all its times.
  std::mt19937 random(2);
  std::vector<float> noise, answers;
  std::vector<int64_t> ids, times;
  std::vector<std::string> labels;
  for (int64_t id = 0; id < 100; ++id) {
    noise.push_back(static_cast<float>(random() % 100'000));
    answers.push_back(static_cast<float>(id % 2));
    for (int64_t time = 0; time < 30; ++time) {
      ids.push_back(id);
      times.push_back(time);
      labels.push_back(std::to_string(id % 2));
    }
  }
  const Table targets = Table("", ids).Targets(times).Labels(labels);
  ASSERT_OK(ImportTables({Table("", Sequence(100)).Number(noise), targets}).status());
  const v1::SurveyDatasetResponse found = Survey();
  EXPECT_THAT(found.revealing_columns(), testing::IsEmpty());
  EXPECT_THAT(found.train_counts(), ElementsAre(1200, 1200));
  EXPECT_THAT(found.val_counts(), ElementsAre(150, 150));
  EXPECT_EQ(found.encoders().time_span(), 1);
  ASSERT_OK(ImportTables({Table("", Sequence(100)).Number(answers), targets}).status());
  EXPECT_THAT(Survey().revealing_columns(), ElementsAre("size"));
}

TEST_F(TargetsTest, ResultsHaveARowForEachAfterTheDatasetIsDeleted) {
  // There are more targets than vertices, and their type is not the first.
  ASSERT_OK(ImportTables({Table("a", {1}), users,
                          Table("user", {30, 10, 30, 10, 20, 10})
                              .Targets({9, 3, 5, 1, 7, 2})
                              .Values({1, 2, 3, 4, 5, NAN})})
                .status());
  HeldAttempts attempts;
  Results results(*database, attempts);
  v1::CommitResultsRequest commit;
  commit.mutable_attempt()->set_job_id("job");
  commit.mutable_attempt()->set_number(1);
  commit.mutable_dataset()->set_name("graph");
  commit.mutable_classes()->set_kind(v1::Classes::KIND_VALUES);
  commit.mutable_classes()->add_names("value");
  commit.mutable_classes()->set_vertex_type(1);
  commit.set_embedding_width(1);
  ASSERT_OK(attempts.Hold(commit.attempt()));
  const auto write = [&](int rank, const std::vector<int64_t>& targets) {
    v1::WriteResultsRequest message;
    *message.mutable_attempt() = commit.attempt();
    *message.mutable_dataset() = commit.dataset();
    message.set_rank(rank);
    message.set_width(2);
    message.set_vertices(Packed(targets));
    for (const int64_t target : targets) {
      const auto logit = static_cast<float>(target);
      message.mutable_logits()->append(Packed<float>({logit, -logit}));
    }
    return results.Write(Replay(std::vector{message}));
  };
  ASSERT_OK(write(0, {5, 0, 3}));
  EXPECT_THAT(results.Commit(commit),
              Fails(absl::StatusCode::kFailedPrecondition, "3 of 6 targets"));
  ASSERT_OK(write(1, {4, 1, 2}));
  ASSERT_OK(results.Commit(commit));
  ASSERT_OK(DeleteDataset(*database, "graph"));

  std::vector<v1::DownloadResultsResponse> pieces;
  ASSERT_OK(results.Download("job", Into(pieces)));
  const v1::PredictionChunk& chunk = pieces.back().predictions();
  EXPECT_EQ(chunk.vertex_type(), 1);
  EXPECT_THAT(Strings(chunk.ids()), ElementsAre("10", "10", "10", "20", "30", "30"));
  EXPECT_THAT(Unpacked<int64_t>(chunk.times()), ElementsAre(1, 2, 3, 7, 5, 9));
  EXPECT_THAT(Unpacked<float>(chunk.logits()), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(Unpacked<float>(chunk.embeddings()), ElementsAre(0, -1, -2, -3, -4, -5));
}

}  // namespace
}  // namespace cleave::store
