// Properties of the rules that choose a job's open keys, over seeded datasets of every size.

#include "common/job/job_defaults.h"

#include <gtest/gtest.h>

#include <random>

#include "common/job/job_config.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/message_differencer.h"

namespace cleave {
namespace {

using google::protobuf::util::MessageDifferencer;

v1::Dataset RandomDataset(std::mt19937& random) {
  const auto up_to_bits = [&](int bits) -> int64_t { return random() % (2 << random() % bits); };
  v1::Dataset dataset;
  v1::VertexType& type = *dataset.add_vertex_types();
  type.set_count(2 + up_to_bits(26));
  type.set_feature_width(up_to_bits(12));
  type.mutable_splits()->set_train(1 + up_to_bits(26) % (type.count() / 2));
  type.mutable_splits()->set_val(up_to_bits(20) % (type.count() / 2));
  type.set_labelled(type.splits().train() + type.splits().val());
  for (int64_t name = up_to_bits(5) + 2; name > 0; --name) type.add_classes(std::to_string(name));
  for (int64_t name = up_to_bits(2); name >= 0; --name) {
    v1::EdgeType& edges = *dataset.add_edge_types();
    edges.set_name(std::to_string(name));
    edges.set_count(1 + up_to_bits(30));
  }
  return dataset;
}

v1::JobConfig Chosen(v1::JobConfig config, const v1::Dataset& dataset,
                     std::vector<std::string>& choices) {
  EXPECT_EQ(ChooseDefaults(dataset, {}, config, choices), absl::OkStatus());
  return CompleteJobConfig(config).value();
}

TEST(ChooseDefaults, KeepsWhatIsStatedAndHasNothingToAddToItsOwnJob) {
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const v1::Dataset dataset = RandomDataset(random);
    std::string text;
    for (const char* key :
         {"task: 'link_prediction'", "model {type: 'gat' heads: 3}",
          "sampler {fanouts: [4, 4, 4, 4]}", "train {epochs: 7 lr: 0.5}", "eval {every: 0}"}) {
      if (random() % 3 == 0) text += key;
    }
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << text);
    v1::JobConfig stated;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &stated));
    std::vector<std::string> choices;
    const v1::JobConfig job = Chosen(stated, dataset, choices);
    EXPECT_FALSE(choices.empty());
    EXPECT_GT(TotalSteps(job, dataset), 0);
    MessageDifferencer keeps;
    keeps.set_scope(MessageDifferencer::PARTIAL);
    EXPECT_TRUE(keeps.Compare(stated, job));

    choices.clear();
    EXPECT_TRUE(MessageDifferencer::Equals(Chosen(job, dataset, choices), job));
    EXPECT_TRUE(choices.empty());
  }
}

}  // namespace
}  // namespace cleave
