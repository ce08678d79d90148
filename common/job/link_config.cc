#include "common/job/link_config.h"

#include <algorithm>

#include "common/job/dataset_view.h"
#include "common/job/edge_types.h"
#include "common/job/model_config.h"
#include "common/status.h"

namespace cleave {
namespace {

int64_t HeldOut(const v1::EdgeType& edges) { return edges.splits().val() + edges.splits().test(); }

struct TargetTotals {
  TargetTotals(const v1::JobConfig& config, const v1::Dataset& dataset) {
    const std::vector<bool> targets = PredictedEdgeTypes(config, dataset);
    for (int type = 0; const v1::EdgeType& edges : dataset.edge_types()) {
      if (!targets[type++]) continue;
      count += edges.count();
      held_out += HeldOut(edges);
      timed = timed && edges.timed();
    }
  }

  int64_t count = 0;
  int64_t held_out = 0;
  bool timed = true;
};

}  // namespace

std::vector<bool> PredictedEdgeTypes(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const auto& listed = config.link().edge_types();
  const absl::flat_hash_set<std::string_view> names(listed.begin(), listed.end());
  const std::vector<int> reverses = ReverseTypes(dataset);
  const bool any_split = std::ranges::any_of(dataset.edge_types(), HeldOut);
  std::vector<bool> targets(dataset.edge_types_size());
  for (int type = 0; type < dataset.edge_types_size(); ++type) {
    const v1::EdgeType& edges = dataset.edge_types(type);
    const bool has_split = HeldOut(edges) + edges.splits().train() > 0;
    if (names.empty() ? any_split && !has_split : !names.contains(edges.name())) continue;
    targets[type] = true;
    if (reverses[type] >= 0) targets[reverses[type]] = true;
  }
  return targets;
}

absl::Status CheckLinks(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const auto present = EdgeTypeNames(dataset);
  for (const std::string& name : config.link().edge_types()) {
    if (present.contains(name)) continue;
    return BadInput("link.edge_types has '", name, "', but the dataset's are ",
                    ListEdgeTypes(dataset));
  }
  const TargetTotals totals(config, dataset);
  if (totals.count == totals.held_out) return BadInput("dataset has no edges to train on");
  if (!IsTemporal(config, dataset)) return absl::OkStatus();
  if (!totals.timed) {
    return BadInput("link.temporal is true, but the edges to predict have no column 'time'");
  }
  if (!LayerSpecOf(config.model()).weighs_by_degree()) return absl::OkStatus();
  return BadInput(
      "the edges have times, and GCN's degrees count later edges, which leaks the future; choose "
      "another model.type, or set link.temporal: false");
}

EdgeSplit::Rule SplitRuleOf(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (TargetTotals(config, dataset).held_out > 0) return EdgeSplit::Rule::kStored;
  return IsTemporal(config, dataset) ? EdgeSplit::Rule::kByTime : EdgeSplit::Rule::kAtRandom;
}

bool IsTemporal(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return config.link().has_temporal() ? config.link().temporal()
                                      : TargetTotals(config, dataset).timed;
}

int64_t CountTrainingEdges(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const TargetTotals totals(config, dataset);
  return totals.count -
         (totals.held_out > 0 ? totals.held_out : totals.count / EdgeSplit::kTenths * 2);
}

}  // namespace cleave
