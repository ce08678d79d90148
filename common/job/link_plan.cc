#include "common/job/link_plan.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "common/job/edge_types.h"
#include "common/job/job_config.h"
#include "common/job/outputs.h"

namespace cleave {
namespace {

int64_t HeldOutEdges(const v1::EdgeType& edges) {
  return edges.splits().val() + edges.splits().test();
}

// Those that the job lists. Otherwise, if the files hold any edges out, those with a split;
// otherwise all.
std::vector<bool> PredictedEdgeTypes(const v1::LinkConfig& link, const v1::Dataset& dataset) {
  const auto& listed = link.edge_types();
  const absl::flat_hash_set<std::string_view> names(listed.begin(), listed.end());
  const std::vector<int> reverses = ReverseTypes(dataset);
  const bool any_split = std::ranges::any_of(dataset.edge_types(), HeldOutEdges);
  std::vector<bool> predicted(dataset.edge_types_size());
  for (int type = 0; type < dataset.edge_types_size(); ++type) {
    const v1::EdgeType& edges = dataset.edge_types(type);
    const bool has_split = HeldOutEdges(edges) + edges.splits().train() > 0;
    if (names.empty() ? any_split && !has_split : !names.contains(edges.name())) continue;
    predicted[type] = true;
    if (reverses[type] >= 0) predicted[reverses[type]] = true;
  }
  return predicted;
}

LinkLossKind LossOf(const v1::LinkConfig& link) {
  if (link.loss() == "bpr") return LinkLossKind::kPairwise;
  const bool softmax = link.loss() == "softmax" || link.negatives() == kAllNegatives;
  return softmax ? LinkLossKind::kSoftmax : LinkLossKind::kLogistic;
}

// The target type's stored reverse shares its labels, and so its splits.
LinkPlan CompileEdgeTask(int target, const v1::SamplerConfig& sampler, const v1::Dataset& dataset) {
  LinkPlan plan{.negatives = 0,
                .predicted_types = std::vector<bool>(dataset.edge_types_size()),
                .labelled_type = target};
  if (target < 0) return plan;
  const v1::EdgeType& edges = dataset.edge_types(target);
  plan.predicted_types[target] = true;
  if (const int reverse = ReverseTypes(dataset)[target]; reverse >= 0) {
    plan.predicted_types[reverse] = true;
  }
  plan.all_timed = edges.timed();
  plan.temporal = sampler.has_temporal() ? sampler.temporal() : plan.all_timed;
  const v1::SplitCounts& splits = edges.rows().splits();
  const int64_t labelled = edges.rows().labelled();
  if (HeldOutEdges(edges) + splits.train() > 0) {
    plan.split_rule = EdgeSplit::Rule::kStored;
    plan.training_edges =
        splits.train() > 0 ? splits.train() : labelled - splits.val() - splits.test();
  } else {
    plan.split_rule = plan.temporal ? EdgeSplit::Rule::kByTime : EdgeSplit::Rule::kAtRandom;
    plan.training_edges = labelled - labelled / EdgeSplit::kTenths * 2;
  }
  return plan;
}

}  // namespace

EdgeSplit EdgeSplitOf(const LinkPlan& links, bool trains, GraphTypes types,
                      const v1::Encoders& encoders) {
  return {std::move(types),
          links.predicted_types,
          {.rule = links.split_rule,
           .temporal = links.temporal,
           .scores_by_type = trains && links.decoder == LinkDecoder::kDistMult,
           .trained_before = encoders.has_trained_before() ? encoders.trained_before() : kTimeless,
           .predicts_labels = links.labelled_type >= 0,
           .trains = trains}};
}

LinkPlan CompileLinks(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (PredictsEdgeLabels(config)) {
    return CompileEdgeTask(TargetEdgeType(config, dataset), config.sampler(), dataset);
  }
  const v1::LinkConfig& link = config.link();
  LinkPlan plan{
      .decoder = link.decoder() == "distmult" ? LinkDecoder::kDistMult : LinkDecoder::kDot,
      .loss = LossOf(link),
      .negatives = link.negatives(),
      .top_count = metric::TopCountOf(config.eval().metric()),
      .max_scored_edges = config.eval().max_edges(),
      .predicted_types = PredictedEdgeTypes(link, dataset),
      .all_timed = true};
  int64_t count = 0;
  int64_t held_out = 0;
  const std::vector<int> reverses = ReverseTypes(dataset);
  for (int type = 0; type < dataset.edge_types_size(); ++type) {
    const v1::EdgeType& edges = dataset.edge_types(type);
    if (!plan.predicted_types[type]) continue;
    if (plan.recommends() && IsAddedReverse(dataset, type, reverses[type])) continue;
    count += edges.count();
    held_out += HeldOutEdges(edges);
    plan.all_timed = plan.all_timed && edges.timed();
  }
  plan.temporal = link.has_temporal() ? link.temporal() : plan.all_timed;
  if (held_out > 0) {
    plan.split_rule = EdgeSplit::Rule::kStored;
  } else {
    plan.split_rule = plan.temporal ? EdgeSplit::Rule::kByTime : EdgeSplit::Rule::kAtRandom;
    held_out = count / EdgeSplit::kTenths * 2;  // A tenth each for validation and test.
  }
  plan.training_edges = count - held_out;
  return plan;
}

}  // namespace cleave
