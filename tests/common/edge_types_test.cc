#include "common/job/edge_types.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/common/text_proto.h"

namespace cleave {
namespace {

using testing::ElementsAre;

TEST(EdgeTypesTest, AReverseNeedsTheNameTheEndsAndAnUndirectedType) {
  const auto dataset = ParseText<v1::Dataset>(R"(
      edge_types { name: "bought" from: 0 to: 1 undirected: true }
      edge_types { name: "rev_bought" from: 0 to: 1 }
      edge_types { name: "rev_bought" from: 1 to: 0 }
      edge_types { name: "rated" from: 0 to: 1 }
      edge_types { name: "rev_rated" from: 1 to: 0 })");
  EXPECT_THAT(ReverseTypes(dataset), ElementsAre(2, -1, 0, -1, -1));
}

TEST(EdgeTypesTest, AnUnnamedTypeIsReversedByItsEnds) {
  const auto dataset = ParseText<v1::Dataset>(R"(
      edge_types { from: 0 to: 0 undirected: true }
      edge_types { from: 0 to: 1 undirected: true }
      edge_types { from: 1 to: 0 }
      edge_types { from: 1 to: 1 })");
  EXPECT_THAT(ReverseTypes(dataset), ElementsAre(0, 2, 1, -1));
}

TEST(EdgeTypesTest, ANamesFanoutsGoToEveryTypeOfThatName) {
  const auto dataset = ParseText<v1::Dataset>(R"(
      edge_types { name: "likes" to: 0 }
      edge_types { name: "knows" to: 0 }
      edge_types { name: "likes" to: 1 })");
  const auto sampler =
      ParseText<v1::SamplerConfig>(R"(fanouts: [9, 8] by_type { type: "likes" fanouts: [1, 2] })");
  EXPECT_THAT(FanoutsAt(sampler, dataset, 0), ElementsAre(1, 9, 1));
  EXPECT_THAT(FanoutsAt(sampler, dataset, 1), ElementsAre(2, 8, 2));
}

}  // namespace
}  // namespace cleave
