// Memory plans and the choice of mode. tests/cluster holds real daemons to these estimates.

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <random>

#include "common/job/byte_size.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"
#include "common/job/job_fit.h"
#include "common/job/memory_plan.h"
#include "common/job/mode_choice.h"

namespace cleave {
namespace {

using testing::HasSubstr;

constexpr int64_t kMebibyte = 1 << 20;
constexpr int64_t kGibibyte = 1 << 30;

v1::JobConfig Job(const std::string& text = "") {
  v1::JobConfig config;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &config));
  return CompleteJobConfig(config).value();
}

v1::Dataset Graph(int64_t vertices, int64_t degree = 50, int64_t width = 100) {
  v1::Dataset dataset;
  v1::VertexType& type = *dataset.add_vertex_types();
  type.set_count(vertices);
  type.set_feature_width(width);
  type.mutable_splits()->set_train(vertices / 10 + 1);
  for (const char* name : {"a", "b", "c"}) type.add_classes(name);
  dataset.add_edge_types()->set_count(vertices * degree);
  return dataset;
}

TEST(ByteSize, ReadsSizesAsPeopleWriteThem) {
  for (const auto& [text, bytes] : {std::pair("512MiB", 512 * kMebibyte),
                                    {" 1.5 gib ", 3 * kGibibyte / 2},
                                    {"2Gi", 2 * kGibibyte},
                                    {"8GB", 8'000'000'000},
                                    {"1000", 1000}}) {
    EXPECT_EQ(ParseByteSize("key", text).value(), bytes) << text;
  }
  for (const char* text : {"", "MiB", "0", "-1GiB", "1,5GiB", "nan", "inf", "3 apples", "1e30"}) {
    EXPECT_THAT(ParseByteSize("key", text).status().message(), HasSubstr("key is '")) << text;
  }
}

TEST(MemoryPlan, GivesUpNothingWithinTheEstimateForNoBudget) {
  const v1::Dataset graph = Graph(500'000);
  const int64_t bytes = BytesWithoutBudget(Job(), graph);
  EXPECT_EQ(DescribePlan(Job(), graph, PlanMemory(Job(), graph, {bytes + 8, true}).value()), "");
  EXPECT_EQ(DescribePlan(Job(), graph, PlanMemory(Job(), graph, {bytes - kMebibyte, true}).value()),
            "evaluation goes a layer at a time");
}

TEST(MemoryPlan, ARefusalNamesTheLeastBudgetThatIsTaken) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const v1::Dataset graph =
        Graph(int64_t{1} << random() % 31, random() % 100, 1 + random() % 500);
    v1::JobConfig job = Job(round % 3 == 0 ? "model {type: 'gat' heads: 4}" : "");
    job.mutable_parallel()->set_workers(static_cast<int>(1 + random() % 4));
    job.mutable_sampler()->set_fanouts(0, static_cast<int>(random() % 30) - 1);
    job.mutable_eval()->set_every(round % 2);
    const std::string refusal(PlanMemory(job, graph, {1, true}).status().message());
    const size_t begin = refusal.find("estimated ") + 10;
    const int64_t least =
        ParseByteSize("", refusal.substr(begin, refusal.find(',', begin) - begin)).value();
    EXPECT_FALSE(PlanMemory(job, graph, {least * 8 / 10, true}).ok()) << refusal;
    for (const int64_t bytes : {least, 2 * least, 30 * least}) {
      const absl::StatusOr<v1::MemoryPlan> plan = PlanMemory(job, graph, {bytes, true});
      ASSERT_TRUE(plan.ok()) << refusal;
      EXPECT_THAT(plan->micro_batches(), testing::AllOf(testing::Ge(1), testing::Le(1024)));
      EXPECT_LT(plan->feature_bytes() + plan->topology_bytes(), bytes);
      EXPECT_TRUE(PlanMemory(job, graph, {bytes, false}).ok());
    }
  }
}

TEST(MemoryPlan, HalfPrecisionHalvesTheFeatures) {
  v1::Dataset graph = Graph(1'000'000);
  const int64_t single = BytesWithoutBudget(Job(), graph);
  graph.mutable_vertex_types(0)->set_feature_precision(v1::PRECISION_BF16);
  EXPECT_NEAR(single - BytesWithoutBudget(Job(), graph), 200'000'000, 1);
}

TEST(CheckJobFits, RefusesWhatCannotRun) {
  const auto refusal = [](const std::string& job, int64_t vertices) {
    return std::string(CheckJobFits(Job(job), Graph(vertices)).message());
  };
  EXPECT_THAT(refusal("resources {memory: '4MiB'}", 100), HasSubstr("is 4MiB, but this job needs"));
  EXPECT_THAT(refusal("sampler {type: 'weighted'}", 100), HasSubstr("no column 'weight'"));
  EXPECT_THAT(refusal("", int64_t{1} << 31), HasSubstr("at most 2147483647"));
  EXPECT_EQ(refusal("resources {memory: '128MiB'}", 1'000'000), "");
}

TEST(CheckLayoutRequest, RefusesEmbedPartForAnUnknownTarget) {
  v1::MakeLayoutRequest request;
  *request.mutable_config() = Job("target: 'typo' parallel {workers: 2 partitioner: 'embedpart'}");
  request.mutable_embeddings()->set_job_id("any");
  EXPECT_THAT(CheckLayoutRequest(request, Graph(100)).message(), HasSubstr("target is 'typo'"));
}

TEST(IdDigests, TellApartImportsThatStoredNone) {
  v1::Dataset first = Graph(100);
  v1::Dataset second = first;
  second.set_created_unix_ms(1);
  EXPECT_NE(IdDigests(first, 0), IdDigests(second, 0));
  first.mutable_vertex_types(0)->add_id_digests("100:ab");
  EXPECT_THAT(IdDigests(first, 0), testing::ElementsAre("100:ab"));
}

TEST(ChooseMode, WeighsMemoryThenTrafficAgainstRepeatedWork) {
  const v1::JobConfig job = Job("parallel {workers: 4 mode: 'auto'}");
  const auto choice = [&](const v1::Dataset& graph, int64_t bytes) {
    const auto [mode, reason] = ChooseMode(job, graph, {bytes, /*on_gpus=*/false});
    return mode + ": " + reason;
  };
  // Neighbourhoods barely overlap in a huge graph, and cover a small one.
  EXPECT_THAT(choice(Graph(100'000'000), 4096 * kGibibyte), HasSubstr("data: the graph fits"));
  EXPECT_THAT(choice(Graph(100'000'000), 64 * kGibibyte), HasSubstr("split: data mode would take"));
  EXPECT_THAT(choice(Graph(30'000), 64 * kGibibyte), HasSubstr("split: exchanging"));
  EXPECT_EQ(OnAtMost(job, 3).parallel().mode(), "auto");
}

}  // namespace
}  // namespace cleave
