#include "worker/service/result_files.h"

#include <nlohmann/json.hpp>

#include "common/graph/metric_names.h"
#include "common/job/model_files/safetensors.h"
#include "common/job/outputs.h"
#include "worker/service/warnings.h"

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;

// In the order of DistMult's vectors.
Json EdgeTypesOf(const LinkPlan& links, const v1::Dataset& dataset) {
  Json types = Json::array();
  for (const v1::EdgeType& type : dataset.edge_types()) {
    types.push_back({{"name", type.name()},
                     {"from", dataset.vertex_types(type.from()).name()},
                     {"to", dataset.vertex_types(type.to()).name()},
                     {"predicted", links.predicted_types[types.size()]}});
  }
  return types;
}

void AddScores(const char* split, const SplitScores& scores, const std::string& baseline,
               Json& report) {
  if (scores.metrics.empty()) return;
  report["metrics"][split] = scores.metrics;
  report["baselines"][baseline][split] = scores.baseline;
  const Json classes = report["classes"];
  for (size_t i = 0; const Matches& own : scores.by_class) {
    report["by_class"][split].push_back({{"class", classes[i++]},
                                         {"precision", own.Precision()},
                                         {"recall", own.Recall()},
                                         {"f1", own.F1()},
                                         {"support", own.actual}});
  }
  for (auto row = scores.confusion.begin(); row != scores.confusion.end(); row += classes.size()) {
    report["confusion_matrix"][split].push_back(std::vector(row, row + classes.size()));
  }
  if (!scores.ranking) return;
  Json& curve = report["precision_recall_curve"][split];
  for (const auto& [recall, precision] : scores.ranking->curve) {
    curve["precision"].push_back(precision);
    curve["recall"].push_back(recall);
  }
}

bool LacksRanks(const Scores& scores) {
  const Metrics& metrics = (scores.test.metrics.empty() ? scores.validation : scores.test).metrics;
  return !metrics.empty() && !metrics.contains(metric::kMrr);
}

Json CountersJson(const Counters& counters) {
  return {{"sampled_edges", counters.sampled_edges},
          {"feature_rows_loaded", counters.feature_rows_loaded},
          {"bytes_exchanged", counters.bytes_exchanged}};
}

Json StagesJson(const StageSeconds& stages) {
  return {{"sampling", stages.sampling}, {"loading", stages.loading},   {"forward", stages.forward},
          {"backward", stages.backward}, {"exchange", stages.exchange}, {"update", stages.update}};
}

// Names that were imported as integers stay integers.
Json ClassesJson(const v1::Classes& outputs) {
  Json classes = Json::array();
  for (const std::string& name : outputs.names()) {
    classes.push_back(outputs.text() ? Json(name) : Json(std::stoll(name)));
  }
  return classes;
}

// The keys that depend on the task. `report` must have its classes.
void AddTaskKeys(const Scores& scores, const JobPlan& job, const v1::Dataset& dataset,
                 Json& report) {
  if (job.trains()) report["metric"] = job.evaluation.metric;
  if (scores.positive_class >= 0) {
    report["positive_class"] = Json(report["classes"][scores.positive_class]);
  }
  AddScores("val", scores.validation, scores.baseline, report);
  AddScores("test", scores.test, scores.baseline, report);
  if (!job.predicts_links()) return;
  if (LacksRanks(scores)) {
    report["decisions"].push_back(
        "left out mrr and hits_at_k, which rank against every vertex: set eval.metric: mrr for "
        "them");
  }
  report["edge_types"] = EdgeTypesOf(*job.links, dataset);
}

Json ReportOf(const TrainingResult& result, const v1::Assignment& assignment, const JobPlan& job) {
  Json report = {
      {"metrics", Json::object()},
      {"baselines", Json::object()},
      {"warnings", WarningsOf(result, assignment, job)},
      {"classes", ClassesJson(OutputsOf(job.task, job.target(), assignment.dataset()))},
      {"counters", CountersJson(result.counters)},
      {"stages", StagesJson(result.stages)},
      {"prediction_seconds", result.prediction_seconds},
      {"decisions", std::vector(assignment.decisions().begin(), assignment.decisions().end())},
      {"recoveries", assignment.recoveries()},
      {"best_step", result.best_step},
      {"validations", Json::array()},
      {"steps", Json::array()}};
  AddTaskKeys(result.scores, job, assignment.dataset(), report);
  for (const auto& [step, score] : result.validations) {
    report["validations"].push_back({{"step", step}, {job.evaluation.metric, score}});
  }
  for (const auto& [loss, seconds] : result.steps) {
    report["steps"].push_back({{"loss", loss}, {"seconds", seconds}});
  }
  return report;
}

}  // namespace

std::string EncodeModel(const std::vector<NamedTensor>& weights, const v1::Dataset& dataset) {
  return EncodeSafetensors(weights, dataset.has_encoders() ? &dataset.encoders() : nullptr);
}

std::string EncodeReport(const TrainingResult& result, const v1::Assignment& assignment,
                         const JobPlan& job, const std::optional<EdgeSplitCounts>& edge_splits) {
  Json report = ReportOf(result, assignment, job);
  if (edge_splits) {
    report["edge_splits"] = {{"train", edge_splits->train},
                             {"val", edge_splits->validation},
                             {"test", edge_splits->test},
                             {"left_out", edge_splits->left_out}};
    if (const int64_t held_out = edge_splits->validation + edge_splits->test; held_out > 0) {
      report["edge_splits"]["unseen_share"] = static_cast<double>(edge_splits->unseen) / held_out;
    }
  }
  return report.dump(1) + "\n";
}

std::string EncodeReport(const std::vector<InferenceRecord>& ranks,
                         const v1::Assignment& assignment, const JobPlan& job) {
  Json workers = Json::array();
  for (int rank = 0; const auto& [vertices, loading, saving, seconds] : ranks) {
    workers.push_back({{"name", assignment.workers(rank++).name()},
                       {"vertices", vertices},
                       {"loading", loading},
                       {"computing", seconds.computing},
                       {"saving", saving},
                       {"loading_parts", seconds.loading_parts},
                       {"waiting_for_parts", seconds.waiting_for_parts}});
  }
  Json report = ReportOf({}, assignment, job);
  report["inference"] = {{"strategy", assignment.has_halo_parts() ? "halo" : "layerwise"},
                         {"resumed_vertices", assignment.finished_vertices()},
                         {"workers", workers}};
  return report.dump(1) + "\n";
}

}  // namespace cleave
