#include "common/job/job_config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "common/job/job_plan.h"
#include "common/job/planning/resizing.h"
#include "common/job/validation/complete_config.h"
#include "common/job/validation/dataset_fit.h"
#include "tests/common/text_proto.h"

namespace cleave {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

v1::JobConfig Complete(const std::string& text) {
  return CompleteJobConfig(ParseText<v1::JobConfig>(text)).value();
}

v1::Dataset WithTrainingVertices(int64_t count) {
  return ParseText<v1::Dataset>(
      "vertex_types {feature_width: 1 splits {train: " + std::to_string(count) + "}}");
}

void ExpectBadInput(const absl::Status& status, const std::string& text) {
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
  EXPECT_THAT(status.message(), HasSubstr(text));
}

TEST(CompleteJobConfig, FillsInTheDocumentedDefaults) {
  const auto expected = ParseText<v1::JobConfig>(R"(
      task: "node_classification"
      model {type: "sage" layers: 3 hidden: 256 dropout: 0.5}
      sampler {type: "neighbor" fanouts: [15, 10, 5]}
      train {epochs: 10 batch_size: 1024 lr: 0.003 weight_decay: 0 seed: 0 checkpoint_seconds: 60
             precision: "fp32"}
      eval {every: 1 metric: "accuracy"}
      parallel {workers: 1 mode: "split" partitioner: "presample" min_workers: 1
                balance: "vertices" order: "native" repartition: 0
      shares: "auto"})");
  EXPECT_EQ(Complete("").DebugString(), expected.DebugString());
  EXPECT_THAT(Complete("model {layers: 2}").sampler().fanouts(), ElementsAre(10, 10));
  EXPECT_EQ(Complete("model {type: 'gat'}").model().heads(), 1);
}

TEST(CompleteJobConfig, KeepsAnExplicitZero) {
  const v1::JobConfig config =
      Complete("model {dropout: 0} train {epochs: 0 lr: 0} eval {every: 0}");
  EXPECT_EQ(config.model().dropout(), 0);
  EXPECT_EQ(config.train().epochs(), 0);
  EXPECT_EQ(config.train().lr(), 0);
  EXPECT_EQ(config.eval().every(), 0);
}

TEST(CompleteJobConfig, ChangesNothingTheSecondTime) {
  for (const char* text :
       {"", "dataset {name: 'a' version: 2}",
        "model {type: 'gat' layers: 16 hidden: 16384 heads: 64}",
        "sampler {fanouts: [-1, 0, 1024]}", "train {max_steps: 0 patience: 2 seed: -1}",
        "train {optimizer: 'adam'}", "parallel {workers: 1024 mode: 'data'}",
        "parallel {workers: 4 mode: 'data' replicas: 2}"}) {
    const v1::JobConfig once = Complete(text);
    EXPECT_EQ(CompleteJobConfig(once).value().DebugString(), once.DebugString());
  }
}

TEST(CompleteJobConfig, NamesTheBadKey) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"task: 'guess'", "task is 'guess'"},
      {"train {checkpoint_every: 0}", "train.checkpoint_every"},
      {"train {checkpoint_seconds: -1}", "train.checkpoint_seconds"},
      {"parallel {workers: 2 min_workers: 3}", "parallel.min_workers"},
      {"model {type: ''}", "model.type"},
      {"model {layers: 0}", "model.layers"},
      {"model {layers: 17}", "model.layers"},
      {"model {hidden: 0}", "model.hidden"},
      {"model {hidden: 16385}", "model.hidden"},
      {"model {dropout: 1}", "model.dropout"},
      {"model {dropout: -0.1}", "model.dropout"},
      {"model {dropout: nan}", "model.dropout"},
      {"model {heads: 4}", "model.heads"},
      {"model {type: 'gat' heads: 0}", "model.heads"},
      {"model {type: 'gat' heads: 3}", "divide model.hidden"},
      {"model {type: 'gat' heads: 128}", "model.heads"},
      {"sampler {type: 'walk'}", "sampler.type"},
      {"model {layers: 3} sampler {fanouts: [5, 5]}", "sampler.fanouts has 2 entries"},
      {"sampler {fanouts: [5, -2, 5]}", "sampler.fanouts has -2"},
      {"sampler {fanouts: [5, 5, 1025]}", "sampler.fanouts has 1025"},
      {"train {epochs: -1}", "train.epochs"},
      {"train {batch_size: 0}", "train.batch_size"},
      {"train {optimizer: 'guess'}", "train.optimizer is 'guess'; it must be one of: adam"},
      {"train {lr: -1}", "train.lr"},
      {"train {lr: 1e39}", "train.lr"},
      {"train {weight_decay: nan}", "train.weight_decay"},
      {"train {max_steps: -1}", "train.max_steps"},
      {"train {patience: -1}", "train.patience"},
      {"train {patience: 1} eval {every: 0}", "train.patience"},
      {"eval {every: -1}", "eval.every"},
      {"parallel {workers: 0}", "parallel.workers"},
      {"parallel {workers: 1025}", "parallel.workers"},
      {"parallel {mode: 'both'}", "parallel.mode"},
      {"parallel {replicas: 0}", "parallel.replicas"},
      {"parallel {workers: 4 replicas: 3}", "parallel.replicas"},
      {"parallel {partitioner: 'best'}", "parallel.partitioner"},
  };
  for (const auto& [text, key] : cases) {
    SCOPED_TRACE(text);
    ExpectBadInput(CompleteJobConfig(ParseText<v1::JobConfig>(text)).status(), key);
  }
}

TEST(CheckTrainable, SaysWhatIsMissing) {
  EXPECT_TRUE(CheckTrainable(WithTrainingVertices(1)).ok());
  ExpectBadInput(CheckTrainable(WithTrainingVertices(0)), "no training vertices");
  EXPECT_TRUE(
      CheckTrainable(ParseText<v1::Dataset>("vertex_types {} vertex_types {splits {train: 1}}"))
          .ok());
}

TEST(OnAtMost, GivesAValidJobAndKeepsTheLayoutWhereItCan) {
  for (const int replicas : {1, 2, 3, 6}) {
    for (int fewest = 1; fewest <= 6; ++fewest) {
      const v1::JobConfig job =
          Complete("parallel {workers: 6 replicas: " + std::to_string(replicas) +
                   " min_workers: " + std::to_string(fewest) + "}");
      for (int available = fewest; available <= 7; ++available) {
        const v1::JobConfig shrunk = OnAtMost(job, available);
        EXPECT_EQ(CompleteJobConfig(shrunk).value().DebugString(), shrunk.DebugString());
        EXPECT_LE(shrunk.parallel().workers(), available);
      }
    }
  }
  const auto shape = [](const std::string& parallel, int available) {
    const v1::JobConfig shrunk = OnAtMost(Complete("parallel {" + parallel + "}"), available);
    return std::pair(shrunk.parallel().workers(), PartCount(shrunk));
  };
  EXPECT_EQ(shape("workers: 4", 3), std::pair(3, 3));
  EXPECT_EQ(shape("workers: 4 mode: 'data'", 3), std::pair(3, 1));
  EXPECT_EQ(shape("workers: 4 replicas: 2", 3), std::pair(2, 2));
  EXPECT_EQ(shape("workers: 4 replicas: 2 min_workers: 3", 3), std::pair(3, 3));
}

TEST(PartCount, IsTheSizeOfAReplica) {
  EXPECT_EQ(PartCount(Complete("parallel {workers: 6}")), 6);
  EXPECT_EQ(PartCount(Complete("parallel {workers: 6 mode: 'data'}")), 1);
  EXPECT_EQ(PartCount(Complete("parallel {workers: 6 mode: 'data' replicas: 2}")), 3);
}

TEST(TrainingPlan, CountsAShortLastBatchAndStopsAtMaxSteps) {
  EXPECT_EQ(CompileJob(Complete(""), WithTrainingVertices(4096)).training.steps_per_epoch, 4);
  const v1::Dataset dataset = WithTrainingVertices(4097);
  EXPECT_EQ(CompileJob(Complete(""), dataset).training.steps, 50);
  EXPECT_EQ(CompileJob(Complete("train {max_steps: 7}"), dataset).training.steps, 7);
  EXPECT_EQ(CompileJob(Complete("train {max_steps: 0}"), dataset).training.steps, 0);
  EXPECT_EQ(CompileJob(Complete("train {max_steps: 51}"), dataset).training.steps, 50);
  EXPECT_EQ(CompileJob(Complete("train {batch_size: 9223372036854775807}"), dataset).training.steps,
            10);
}

}  // namespace
}  // namespace cleave
