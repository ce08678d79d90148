#include "common/job/recommendations.h"

#include <algorithm>
#include <string>
#include <vector>

#include "common/job/job_config.h"
#include "common/job/link_plan.h"
#include "common/job/validation/checks.h"
#include "common/status.h"

namespace cleave {
namespace {

std::string ListLinkTypes(std::span<const LinkTypeName> types) {
  constexpr size_t kMostTypesListed = 12;
  std::string list;
  for (const auto& [name, from] : types.first(std::min(types.size(), kMostTypesListed))) {
    absl::StrAppend(&list, list.empty() ? "'" : ", '", name, "'");
    if (!from.empty()) absl::StrAppend(&list, " from '", from, "'");
  }
  return types.size() > kMostTypesListed ? list + ", ..." : list;
}

absl::Status CheckPredictsLinks(const v1::JobConfig& config) {
  if (PredictsLinks(config)) return absl::OkStatus();
  return BadInput("scores and recommendations need a model of link_prediction, and this is of ",
                  TraitsOf(TaskOf(config)).name);
}

}  // namespace

absl::Status CompleteRecommend(v1::JobConfig& config) {
  CLEAVE_RETURN_IF_ERROR(CheckPredictsLinks(config));
  v1::InferConfig& infer = *config.mutable_infer();
  if (infer.strategy() == "halo") {
    return BadInput("infer.strategy is 'halo', but a job that recommends goes a layer at a time");
  }
  infer.set_strategy("layerwise");
  if (!infer.recommend().has_top()) infer.mutable_recommend()->set_top(kDefaultTop);
  return CheckRange("infer.recommend.top", infer.recommend().top(), 1, kMaxTop);
}

absl::StatusOr<size_t> ChooseLinkType(std::span<const LinkTypeName> types, LinkTypeName wanted) {
  const auto fits = [&](const LinkTypeName& type) {
    if (!wanted.from.empty() && type.from != wanted.from) return false;
    if (!wanted.name.empty()) return type.name == wanted.name;
    return !wanted.from.empty() || !type.name.starts_with("rev_");
  };
  const auto fitting = std::ranges::count_if(types, fits);
  if (fitting == 1) return static_cast<size_t>(std::ranges::find_if(types, fits) - types.begin());
  const std::string fault = fitting > 1
                                ? "several edge types fit"
                                : "the model predicts no edge type " + ListLinkTypes({&wanted, 1});
  return BadInput(fault, "; choose with --type and --from among ", ListLinkTypes(types));
}

absl::StatusOr<int> FindLinkType(const v1::JobConfig& config, const v1::Dataset& dataset,
                                 LinkTypeName wanted) {
  CLEAVE_RETURN_IF_ERROR(CheckPredictsLinks(config));
  const std::vector<bool> predicted = CompileLinks(config, dataset).predicted_types;
  std::vector<LinkTypeName> names;
  std::vector<int> indices;
  for (int index = 0; index < dataset.edge_types_size(); ++index) {
    if (!predicted[index]) continue;
    const v1::EdgeType& type = dataset.edge_types(index);
    names.push_back({type.name(), dataset.vertex_types(type.from()).name()});
    indices.push_back(index);
  }
  CLEAVE_ASSIGN_OR_RETURN(const size_t chosen, ChooseLinkType(names, wanted));
  return indices[chosen];
}

absl::StatusOr<int> RecommendedType(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const v1::RecommendConfig& wanted = config.infer().recommend();
  return FindLinkType(config, dataset, {wanted.type(), wanted.from_type()});
}

absl::StatusOr<v1::Classes> RecommendationOutputs(const v1::JobConfig& config,
                                                  const v1::Dataset& dataset) {
  CLEAVE_ASSIGN_OR_RETURN(const int type, RecommendedType(config, dataset));
  v1::Classes outputs;
  outputs.set_kind(v1::Classes::KIND_RECOMMENDATIONS);
  outputs.set_vertex_type(dataset.edge_types(type).from());
  outputs.set_destination_type(dataset.edge_types(type).to());
  return outputs;
}

}  // namespace cleave
