// Checkpoints store the places of the parameters, and a seed's initial weights depend on their
// order. So these must never change.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/model/fused_stages.h"
#include "common/model/model_options.h"

namespace cleave {
namespace {

// Each parameter of the input layer, as NAME@OFFSET.
std::vector<std::string> InputLayerPlaces(std::shared_ptr<const LayerType> type,
                                          LayerRecipe recipe = {}) {
  const ModelOptions model{.type = std::move(type),
                           .layers = 2,
                           .features = 5,
                           .hidden = 4,
                           .heads = 2,
                           .input_widths = {5, 3},
                           .source_types = {0, 1, 1},
                           .bases = 2,
                           .recipe = recipe};
  const ParameterLayout layout = LayoutOf(model);
  std::vector<std::string> places;
  for (const ParameterSpec& parameter : layout.parameters()) {
    const std::string& name = parameter.name;
    if (name.starts_with("convs.1.")) break;
    places.push_back((name.starts_with("convs.0.") ? name.substr(8) : name) + "@" +
                     std::to_string(parameter.block.offset));
  }
  return places;
}

TEST(ParameterLayoutTest, ParametersKeepTheirOrderAndPlaces) {
  using testing::ElementsAre;
  EXPECT_THAT(InputLayerPlaces(LayerTypeNamed("sage")),
              ElementsAre("lin_l.weight@0", "lin_l.bias@48", "lin_r.weight@5"));
  EXPECT_THAT(InputLayerPlaces(LayerTypeNamed("gcn")), ElementsAre("lin.weight@0", "bias@32"));
  EXPECT_THAT(InputLayerPlaces(LayerTypeNamed("gin")),
              ElementsAre("nn.lins.0.weight@0", "nn.lins.0.bias@32", "eps@48",
                          "nn.lins.1.weight@64", "nn.lins.1.bias@80"));
  EXPECT_THAT(
      InputLayerPlaces(LayerTypeNamed("rgat")),
      ElementsAre("weight@0", "root@48", "comp@96", "att_src@112", "att_dst@120", "bias@128"));
  const FusedStages custom{FusedStages::Message::kProjected, FusedStages::Aggregation::kAttention,
                           FusedStages::Update::kConcat};
  EXPECT_THAT(InputLayerPlaces(MakeFusedLayerType("custom", custom),
                               {LayerRecipe::Norm::kLayer, LayerRecipe::Residual::kIdentity}),
              ElementsAre("lin.weight@0", "att_src@32", "att_dst@36", "bias@48",
                          "project.weight@64", "project.bias@96", "lin_r.weight@112",
                          "res.weight@144", "norms.0.weight@176", "norms.0.bias@192"));
}

}  // namespace
}  // namespace cleave
