#include "client/files/job_file.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "common/job/job_config.h"
#include "common/job/validation/complete_config.h"
#include "tests/client/scratch_folder.h"

namespace cleave {
namespace {

using JobCases = std::vector<std::pair<std::string, std::string>>;

class JobFiles : public testing::Test {
 protected:
  absl::StatusOr<JobFile> Read(const std::string& text,
                               const std::vector<std::string>& overrides = {}) const {
    return ReadJobFile(folder_.Write("job.yaml", text), overrides);
  }

  ScratchFolder folder_;
};

TEST_F(JobFiles, OnlyTheDatasetIsRequired) {
  const JobFile job = Read("dataset: 007").value();
  EXPECT_EQ(job.dataset, "007");
  EXPECT_EQ(job.base, folder_.path());
  EXPECT_EQ(JobToYaml(job.config, job.dataset), R"(dataset: "007"
task: node_classification
model:
  type: sage
  layers: 3
  hidden: 256
  dropout: 0.5
sampler:
  type: neighbor
  fanouts: [15, 10, 5]
train:
  epochs: 10
  batch_size: 1024
  lr: 0.003
  weight_decay: 0
  seed: 0
  checkpoint_seconds: 60
  precision: fp32
eval:
  every: 1
  metric: accuracy
parallel:
  workers: 1
  mode: split
  partitioner: presample
  min_workers: 1
  balance: vertices
  order: native
  repartition: 0
  shares: auto
)");
}

TEST_F(JobFiles, NumbersAreReadAsWritten) {
  const v1::JobConfig config =
      Read(
          "\xef\xbb\xbf---\r\ndataset: d\r\nmodel: {dropout: 0, layers: 1, hidden: 010}\r\n"
          "train: {lr: 1e-3, weight_decay: 5e-4, patience: null, max_steps: 0, seed: "
          "9007199254740993}\r\n"
          "sampler: {fanouts: [-1]}\r\neval: {every: 0}\r\nparallel:\r\n")
          .value()
          .config;
  EXPECT_EQ(config.model().dropout(), 0);
  EXPECT_EQ(config.model().hidden(), 10);
  EXPECT_EQ(config.train().lr(), 1e-3);
  EXPECT_EQ(config.train().weight_decay(), 5e-4);
  EXPECT_EQ(config.train().seed(), 9007199254740993);
  EXPECT_TRUE(config.train().has_max_steps());
  EXPECT_EQ(config.sampler().fanouts(0), -1);
  EXPECT_EQ(config.eval().every(), 0);
}

TEST_F(JobFiles, OverridesReplaceKeysInOrder) {
  const JobFile job =
      Read("model: {hidden: 8}\nsampler: {fanouts: []}\ntrain: {epochs: 3, max_steps: 5}",
           {"dataset=a=b #1", "model={layers: 2}", "sampler.fanouts=[4, 2]", "train.lr=1",
            "train.lr = 2", "train.max_steps=null"})
          .value();
  EXPECT_EQ(job.dataset, "a=b #1");
  EXPECT_EQ(job.base, ".");
  EXPECT_EQ(job.config.model().hidden(), 256);
  EXPECT_THAT(job.config.sampler().fanouts(), testing::ElementsAre(4, 2));
  EXPECT_EQ(job.config.train().epochs(), 3);
  EXPECT_EQ(job.config.train().lr(), 2);
  EXPECT_FALSE(job.config.train().has_max_steps());
}

TEST_F(JobFiles, ArgumentsKeepTheirTypesAndTheirCase) {
  const v1::ModelConfig model = Read(R"(dataset: d
Model:
  Module: My.Layers:Conv
  args: {K: 4, b: 4.0, c: "4", d: 1e-3, e: True, f: null, g: None, h: none, i: 1_000, j: -.5,
         k: [Max, {Z: no, A: 'no'}], l: 1.2.3, m: e, n: !!str 5}
  before: m:Before
  after: {module: "m:After", args: {}})")
                                    .value()
                                    .config.model();
  EXPECT_EQ(model.module(), "My.Layers:Conv");
  EXPECT_EQ(model.args(), R"({"K":4,"b":4.0,"c":"4","d":0.001,"e":true,"f":null,"g":null,)"
                          R"("h":"none","i":1000,"j":-0.5,"k":["Max",{"A":"no","Z":false}],)"
                          R"("l":"1.2.3","m":"e","n":"5"})");
  EXPECT_EQ(model.before().module(), "m:Before");
  EXPECT_EQ(model.after().args(), "{}");
}

TEST_F(JobFiles, AnOverrideSetsOneArgument) {
  const std::string text = "dataset: d\nmodel: {module: 'm:C', args: {heads: 2, bias: true}}";
  const v1::JobConfig config =
      Read(text, {"Model.Args.heads=4", "model.args.K.Inner=null", "model.after=m:D",
                  "model.after.args.p='1'", "name=Run #3: Best", "split=Fold0"})
          .value()
          .config;
  EXPECT_EQ(config.model().args(), R"({"K":{"Inner":null},"bias":true,"heads":4})");
  EXPECT_EQ(config.model().after().args(), R"({"p":"1"})");
  EXPECT_EQ(config.name(), "Run #3: Best");
  EXPECT_EQ(config.split(), "Fold0");
  ExpectBadInput(Read(text, {"model.args.heads.x=1"}).status(), "args.heads has no keys under it");
}

TEST_F(JobFiles, OneFanoutIsForEveryLayer) {
  using testing::ElementsAre;
  const JobFile job = Read("dataset: d\nsampler: {fanouts: 7, by_type: {a: 2}}").value();
  EXPECT_EQ(job.stated.sampler().fanout(), 7);
  EXPECT_THAT(job.config.sampler().fanouts(), ElementsAre(7, 7, 7));
  EXPECT_THAT(job.config.sampler().by_type(0).fanouts(), ElementsAre(2, 2, 2));
  EXPECT_EQ(Read("dataset: d\nsampler: {by_type: {a: 2}}")->config.model().layers(), 3);
  EXPECT_EQ(Read("dataset: d\nsampler: {by_type: {a: [2]}}")->config.model().layers(), 1);
  EXPECT_THAT(Read("dataset: d\nsampler: {fanouts: 7}", {"sampler.fanouts=[1, 2]"})
                  ->config.sampler()
                  .fanouts(),
              ElementsAre(1, 2));
  EXPECT_THAT(Read("dataset: d\nsampler: {fanouts: [1]}", {"sampler.fanouts=-1"})
                  ->config.sampler()
                  .fanouts(),
              ElementsAre(-1, -1, -1));
}

nlohmann::json RandomArgument(std::mt19937_64& random, int depth) {
  const std::vector<std::string> words = {"",     "4",    "1e3",      "true", "null", "None",  "No",
                                          "a: b", "#[x]", "é\"\\\n'", "K",    "~",    "\u00a0"};
  const auto word = [&] { return words[random() % words.size()]; };
  const std::vector<nlohmann::json> scalars = {
      nullptr,
      random() % 2 == 0,
      static_cast<int64_t>(random()),
      static_cast<double>(random() % 9),
      std::ldexp(static_cast<double>(random()), static_cast<int>(random() % 400) - 200),
      word()};
  if (depth == 0 || random() % 2 == 0) return scalars[random() % scalars.size()];
  nlohmann::json list = nlohmann::json::array();
  nlohmann::json map = nlohmann::json::object();
  for (size_t count = random() % 4; count > 0; --count) {
    list.push_back(RandomArgument(random, depth - 1));
    map[word()] = list.back();
  }
  return random() % 2 == 0 ? list : map;
}

TEST_F(JobFiles, ArgumentsAndNamesReadBack) {
  for (int seed = 0; seed < 500; ++seed) {
    std::mt19937_64 random(seed);
    v1::JobConfig config;
    config.set_name(seed % 2 == 0 ? "null" : "A: \"b\" #1");
    config.set_split("007");
    config.mutable_model()->set_module("A.b:C");
    config.mutable_model()->set_args(nlohmann::json{{"x", RandomArgument(random, 3)}}.dump());
    config.mutable_model()->mutable_before()->set_module("a:B");
    config.mutable_model()->mutable_before()->set_args(config.model().args());
    config = CompleteJobConfig(config).value();
    const std::string text = JobToYaml(config, "d");
    const absl::StatusOr<JobFile> job = Read(text);
    ASSERT_TRUE(job.ok()) << job.status() << text;
    EXPECT_EQ(job->config.SerializeAsString(), config.SerializeAsString()) << text;
  }
}

TEST_F(JobFiles, MistakesNameTheFileAndKey) {
  for (const auto& [text, message] : JobCases{
           {"modle: {}", "job.yaml: unknown key 'modle'; did you mean 'model'?"},
           {"model: {hiden: 1}", "unknown key 'model.hiden'; did you mean 'model.hidden'?"},
           {"epochs: 1", "unknown key 'epochs'; did you mean 'train.epochs'?"},
           {"train: {epochs:1}", "put a space after the colon"},
           {"train: {lr: 1,\n lr: 2}", "job.yaml: key 'train.lr' is repeated on line 3"},
           {"dataset: e", "job.yaml: key 'dataset' is repeated"},
           {"model:\r  type:\r  layers: 2", "model.type is empty; give it a value"},
           {"model:\u00a0{}", "line 2 has a no-break space"},
           {"model: gcn", "job.yaml: model is 'gcn'; it must be a map"},
           {"model: {type: [gcn]}", "model.type is a list; it must be a word"},
           {"model: {layers: 2.5}", "model.layers is '2.5'; it must be a whole number"},
           {"model: {layers: true}", "model.layers is 'true'; it must be a whole number"},
           {"model: {layers: 4294967298}", "model.layers is '4294967298'"},
           {"model: {dropout: 1}", "job.yaml: model.dropout is 1"},
           {"train:\n  lr: 0,01", "train.lr is '0,01'; it must be a number"},
           {"train: {lr: nan}", "train.lr is nan"},
           {"sampler: {fanouts: all}", "sampler.fanouts is 'all'; it must be a list"},
           {"sampler: {fanouts: 1, fanout: 2}", "are both given; keep one"},
           {"model: {residual: true}", "In a file that is model: {layer: {residual: ...}}"},
           {"train: {momentum: 0.9}", "unknown key 'train.momentum'; the keys here are: epochs,"},
           {"model: {args: [4]}", "model.args is a list; it must be a map"},
           {"model: {args: {a: 1, a: 2}}", "key 'model.args.a' is repeated"},
           {"model: {args: {heads:4}}", "put a space after the colon"},
           {"model: {args: {a: [.inf]}}", "model.args.a is .inf; a number here must be finite"},
           {"model: {args: {a: 99999999999999999999}}", "too large a number"},
           {"model: {args: &a {a: *a}}", "nested too deeply"},
           {"model: {args: {a: !!python/name:os.system x}}", "model.args.a has the tag"},
           {"sampler: {fanouts: [1, a, 2]}", "sampler.fanouts has 'a'"},
           {"sampler: {fanouts: [1, 2]}\nmodel: {layers: 3}",
            "sampler.fanouts has 2 entries but model.layers is 3"},
           {"sampler: {fanouts: []}", "sampler.fanouts has 0 entries but model.layers is 3"},
           {"model: &m {type: *m}", "model.type is a map"},
           {"model:\n\tlayers: 2", "line 3 is indented with a tab"},
           {"model: {layers: 2", "is not valid YAML"},
           {"---\ntrain: {epochs: 1}", "has more after its first YAML document"},
           {"# caf\xe9", "job.yaml: line 2 is not UTF-8"},
           {std::string(1 << 20, '#'), "is over 1 MiB"},
       }) {
    ExpectBadInput(Read("dataset: d\n" + text).status(), message);
  }
  ExpectBadInput(Read("").status(), "job.yaml: key 'dataset' is missing");
  ExpectBadInput(Read("dataset: [a]").status(), "dataset is a list");
  ExpectBadInput(Read("- a").status(), "a job is a map");
  ExpectBadInput(Read(",").status(), "job.yaml");
  ExpectBadInput(ReadJobFile(folder_.path() / "no.yaml", {}).status(), "no.yaml: cannot be read");
  ExpectBadInput(ReadJobFile(folder_.path(), {}).status(), "Is a directory");
}

TEST_F(JobFiles, BadOverridesAreNamed) {
  for (const auto& [assignment, message] : JobCases{
           {"train.lr", "--set train.lr: it must be KEY=VALUE"},
           {"train.lr=", "--set train.lr=: the value is empty"},
           {"train.epoch=1", "did you mean 'train.epochs'?"},
           {"workers=2", "did you mean 'parallel.workers'?"},
           {"train.lr.x=1", "train.lr has no keys under it"},
           {"dataset.name=a", "dataset has no keys under it"},
           {"sampler.fanouts=1,2,3", "it must be a list"},
           {"model.layers=0", "job.yaml with --set: model.layers is 0"},
       }) {
    ExpectBadInput(Read("dataset: d", {assignment}).status(), message);
  }
}

TEST_F(JobFiles, WhatIsWrittenReadsBack) {
  const std::vector<std::string> datasets = {"null", "a: b # c", " é\"\\\n", "[x]", "~", "1e3"};
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    std::uniform_real_distribution<double> unit;
    v1::JobConfig config;
    config.mutable_model()->set_type(random() % 2 == 0 ? "gat" : "gcn");
    config.mutable_model()->set_layers(static_cast<int>(1 + random() % 16));
    config.mutable_model()->set_dropout(unit(random));
    config.mutable_train()->set_lr(std::pow(10, 60 * unit(random) - 30));
    config.mutable_train()->set_seed(static_cast<int64_t>(random()));
    if (random() % 2 == 0) config.mutable_train()->set_patience(0);
    if (random() % 2 == 0) config.mutable_parallel()->set_replicas(1);
    config = CompleteJobConfig(config).value();
    const std::string& dataset = datasets[seed % datasets.size()];
    const JobFile job = Read(JobToYaml(config, dataset)).value();
    EXPECT_EQ(job.dataset, dataset);
    EXPECT_EQ(job.config.SerializeAsString(), config.SerializeAsString()) << seed;
  }
}

TEST(JobToYaml, WritesFloatsThatYaml11ReadersKnow) {
  v1::JobConfig config;
  config.mutable_train()->set_lr(1e-30);
  config.mutable_train()->set_weight_decay(5e-4);
  EXPECT_EQ(JobToYaml(config, "d"),
            "dataset: \"d\"\ntrain:\n  lr: 1.0e-30\n  weight_decay: 0.0005\n");
}

}  // namespace
}  // namespace cleave
