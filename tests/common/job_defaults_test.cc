// Properties of the rules that choose a job's open keys, over seeded datasets of every size.

#include <gtest/gtest.h>

#include <random>

#include "common/job/planning/defaults.h"
#include "common/job/validation/complete_config.h"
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

ChosenJob ChooseFor(const v1::JobConfig& stated, const v1::Dataset& dataset) {
  // Only the chosen width need be a multiple of the heads, so the plain job has one head.
  v1::JobConfig one_head = stated;
  if (stated.model().has_heads()) one_head.mutable_model()->set_heads(1);
  const JobPlan plain = CompileJob(CompleteJobConfig(one_head).value(), dataset);
  return ChooseDefaults(stated, plain, dataset, {}).value();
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
    const auto [job, choices] = ChooseFor(stated, dataset);
    EXPECT_TRUE(MessageDifferencer::Equals(CompleteJobConfig(job).value(), job));
    EXPECT_FALSE(choices.empty());
    EXPECT_GT(CompileJob(job, dataset).training.steps, 0);
    MessageDifferencer keeps;
    keeps.set_scope(MessageDifferencer::PARTIAL);
    EXPECT_TRUE(keeps.Compare(stated, job));

    const ChosenJob again = ChooseFor(job, dataset);
    EXPECT_TRUE(MessageDifferencer::Equals(again.config, job));
    EXPECT_TRUE(again.choices.empty());
  }
}

TEST(ChooseDefaults, OrdersALargeGraphOnlyForWholePassesInMemory) {
  const auto order_for = [](int64_t edges, const std::string& text) {
    v1::Dataset dataset;
    v1::VertexType& type = *dataset.add_vertex_types();
    type.set_count(1'000'000);
    type.set_feature_width(8);
    type.mutable_splits()->set_train(1000);
    for (const char* name : {"a", "b"}) type.add_classes(name);
    dataset.add_edge_types()->set_count(edges);
    v1::JobConfig stated;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &stated));
    return ChooseFor(stated, dataset).config.parallel().order();
  };
  EXPECT_EQ(order_for(10'000'000, ""), "propagation");
  EXPECT_EQ(order_for(9'999'999, ""), "native");
  for (const char* text : {"eval {every: 0}", "resources {memory: '8GiB'}",
                           "parallel {order: 'native'}", "parallel {partitioner: 'metis'}"}) {
    EXPECT_EQ(order_for(10'000'000, text), "native") << text;
  }
}

}  // namespace
}  // namespace cleave
