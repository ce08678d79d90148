// Memory plans and the choice of mode. tests/cluster holds real daemons to these estimates.

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <random>

#include "common/job/byte_size.h"
#include "common/job/dataset_view.h"
#include "common/job/job_plan.h"
#include "common/job/outputs.h"
#include "common/job/planning/memory_plan.h"
#include "common/job/planning/mode_choice.h"
#include "common/job/planning/resizing.h"
#include "common/job/planning/strategy_choice.h"
#include "common/job/validation/complete_config.h"
#include "common/job/validation/dataset_fit.h"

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

TEST(CompileJob, WorksOutAClassification) {
  const JobPlan job = CompileJob(Job("parallel {workers: 6 replicas: 2}"), Graph(100'000));
  EXPECT_TRUE(job.trains());
  EXPECT_EQ(job.task, TaskKind::kClassification);
  EXPECT_FALSE(job.links.has_value());
  EXPECT_EQ(job.model.features, 100);
  EXPECT_EQ(job.model.classes, 3);
  EXPECT_FALSE(job.sampling.selective());
  EXPECT_EQ(job.training.steps_per_epoch, 10);  // 10,001 targets in batches of 1024.
  EXPECT_EQ(NameOf(job.training.optimizer.type), "adam");
  EXPECT_EQ(job.parallel.parts, 3);
  EXPECT_EQ(job.parallel.replicas(), 2);
}

TEST(CompileJob, WorksOutTemporalLinksBetweenVerticesWithoutFeatures) {
  v1::Dataset graph = Graph(100, /*degree=*/5, /*width=*/0);
  graph.mutable_edge_types(0)->set_timed(true);
  const JobPlan job = CompileJob(Job("task: 'link_prediction' model {hidden: 8}"), graph);
  EXPECT_TRUE(job.trains_links());
  const LinkPlan links = job.links.value_or(LinkPlan());
  EXPECT_EQ(links.split_rule, EdgeSplit::Rule::kByTime);
  EXPECT_EQ(links.training_edges, 400);
  EXPECT_EQ(job.training.steps_per_epoch, 8);  // A lone batch would see no older edge.
  EXPECT_TRUE(job.sampling.selective());
  EXPECT_TRUE(job.model.learns_inputs);
  EXPECT_EQ(job.model.features, 8);
  EXPECT_EQ(job.embedding_width, 8);
}

TEST(AllTasks, HasARowForEveryKindOfOutputs) {
  std::set<OutputKind> kinds;
  for (const TaskTraits& task : AllTasks()) kinds.insert(task.outputs);
  // Recommendations are made from a link model's embeddings, and are no task's own outputs.
  kinds.insert(static_cast<OutputKind>(v1::Classes::KIND_RECOMMENDATIONS));
  EXPECT_EQ(std::ssize(kinds), v1::Classes::Kind_ARRAYSIZE);
  for (const TaskTraits& task : AllTasks()) {
    const v1::JobConfig config = Job("task: '" + std::string(task.name) + "'");
    EXPECT_EQ(TaskOf(config), task.kind);
    EXPECT_EQ(config.eval().metric(), task.metrics.front());
  }
  EXPECT_EQ(Job("task: 'link_prediction' link {negatives: -1}").eval().metric(), "mrr");
}

TEST(MemoryPlan, GivesUpNothingWithinTheEstimateForNoBudget) {
  const JobPlan job = CompileJob(Job(), Graph(500'000));
  const int64_t bytes = BytesWithoutBudget(job);
  EXPECT_EQ(DescribePlan(job, PlanMemory(job, {bytes + 8, true}).value()), "");
  EXPECT_EQ(DescribePlan(job, PlanMemory(job, {bytes - kMebibyte, true}).value()),
            "evaluation goes a layer at a time");
}

TEST(MemoryPlan, ARefusalNamesTheLeastBudgetThatIsTaken) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const v1::Dataset graph =
        Graph(int64_t{1} << random() % 31, random() % 100, 1 + random() % 500);
    v1::JobConfig config = Job(round % 3 == 0 ? "model {type: 'gat' heads: 4}" : "");
    config.mutable_parallel()->set_workers(static_cast<int>(1 + random() % 4));
    config.mutable_sampler()->set_fanouts(0, static_cast<int>(random() % 30) - 1);
    config.mutable_eval()->set_every(round % 2);
    const JobPlan job = CompileJob(config, graph);
    const std::string refusal(PlanMemory(job, {1, true}).status().message());
    const size_t begin = refusal.find("estimated ") + 10;
    const int64_t least =
        ParseByteSize("", refusal.substr(begin, refusal.find(',', begin) - begin)).value();
    EXPECT_FALSE(PlanMemory(job, {least * 8 / 10, true}).ok()) << refusal;
    for (const int64_t bytes : {least, 2 * least, 30 * least}) {
      const absl::StatusOr<v1::MemoryPlan> plan = PlanMemory(job, {bytes, true});
      ASSERT_TRUE(plan.ok()) << refusal;
      EXPECT_THAT(plan->micro_batches(), testing::AllOf(testing::Ge(1), testing::Le(1024)));
      EXPECT_LT(plan->feature_bytes() + plan->topology_bytes(), bytes);
      EXPECT_TRUE(PlanMemory(job, {bytes, false}).ok());
    }
  }
}

TEST(MemoryPlan, CountsEveryRowOfATableOfTargets) {
  constexpr int64_t kTargets = 50'000'000;
  // Few of them are for training, and there are far more of them than vertices.
  v1::Dataset graph = Graph(1000);
  graph.mutable_vertex_types(0)->set_targets(kTargets);
  for (const char* text : {"", "eval {every: 0}", "infer {}"}) {
    const JobPlan job = CompileJob(Job(text), graph);
    EXPECT_GT(LeastBudget(job, /*shared=*/false), kTargets * 64) << text;
  }
}

TEST(MemoryPlan, HalfPrecisionHalvesTheFeatures) {
  v1::Dataset graph = Graph(1'000'000);
  const int64_t single = BytesWithoutBudget(CompileJob(Job(), graph));
  graph.mutable_vertex_types(0)->set_feature_precision(v1::PRECISION_BF16);
  EXPECT_NEAR(single - BytesWithoutBudget(CompileJob(Job(), graph)), 200'000'000, 1);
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

TEST(RuleOutHalos, SparesOnlyLargeDenseGraphsTheMeasuring) {
  const auto rules_out = [](const std::string& infer, const v1::Dataset& graph) {
    return RuleOutHalos(Job("model {layers: 3} infer {" + infer + "}"), WithDefaultOutputs(graph))
        .has_value();
  };
  EXPECT_TRUE(rules_out("", Graph(500'000, 48)));
  EXPECT_FALSE(rules_out("strategy: 'halo'", Graph(500'000, 48)));
  EXPECT_FALSE(rules_out("", Graph(500'000, 10)));
  EXPECT_FALSE(rules_out("", Graph(5'000, 48)));
}

TEST(ChooseMode, WeighsMemoryThenTrafficAgainstRepeatedWork) {
  const v1::JobConfig job = Job("parallel {workers: 4 mode: 'auto'}");
  const auto choice = [&](const v1::Dataset& graph, int64_t bytes) {
    const auto [mode, reason] = ChooseMode(CompileJob(job, graph), {bytes, /*on_gpus=*/false});
    return mode + ": " + reason;
  };
  // Neighbourhoods barely overlap in a huge graph, and cover a small one.
  EXPECT_THAT(choice(Graph(100'000'000), 4096 * kGibibyte), HasSubstr("data: the graph fits"));
  EXPECT_THAT(choice(Graph(100'000'000), 64 * kGibibyte), HasSubstr("split: data mode would take"));
  EXPECT_THAT(choice(Graph(30'000), 64 * kGibibyte), HasSubstr("split: exchanging"));
  EXPECT_EQ(OnAtMost(job, 3).parallel().mode(), "auto");
}

TEST(ChooseMode, SplitsAGraphBetweenGpusOnlyOverAFastInterconnect) {
  const JobPlan job = CompileJob(Job("parallel {workers: 4 mode: 'auto'}"), Graph(30'000));
  const auto mode_at = [&](ExchangeRates exchange) {
    return ChooseMode(job, {64 * kGibibyte, /*on_gpus=*/true, exchange}).mode;
  };
  EXPECT_EQ(mode_at({2e11, 1e-5}), "split");
  EXPECT_EQ(mode_at({1e9, 1e-5}), "data");
  EXPECT_EQ(mode_at({2e11, 1e-3}), "data");
  EXPECT_EQ(mode_at({}), "data");
}

}  // namespace
}  // namespace cleave
