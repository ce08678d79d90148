#include "worker/service/result_files.h"

#include <nlohmann/json.hpp>

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;

Json ReportOf(const TrainingResult& result, const v1::Assignment& assignment) {
  const v1::VertexType& vertices = assignment.dataset().vertex_types(0);
  const StageSeconds& stages = result.stages;
  const Counters& counters = result.counters;
  Json report = {
      {"metrics", Json::object()},
      {"classes", Json::array()},
      {"counters",
       {{"sampled_edges", counters.sampled_edges},
        {"feature_rows_loaded", counters.feature_rows_loaded},
        {"bytes_exchanged", counters.bytes_exchanged}}},
      {"stages",
       {{"sampling", stages.sampling},
        {"loading", stages.loading},
        {"forward", stages.forward},
        {"backward", stages.backward},
        {"exchange", stages.exchange},
        {"update", stages.update}}},
      {"prediction_seconds", result.prediction_seconds},
      {"decisions", std::vector(assignment.decisions().begin(), assignment.decisions().end())},
      {"recoveries", assignment.recoveries()},
      {"best_step", result.best_step},
      {"validations", Json::array()},
      {"steps", Json::array()}};
  const Scores& scores = result.scores;
  if (scores.validation_accuracy) {
    report["metrics"]["val"]["accuracy"] = *scores.validation_accuracy;
  }
  if (scores.test_accuracy) report["metrics"]["test"]["accuracy"] = *scores.test_accuracy;
  for (const std::string& name : vertices.classes()) {
    report["classes"].push_back(vertices.text_classes() ? Json(name) : Json(std::stoll(name)));
  }
  for (const auto& [step, accuracy] : result.validations) {
    report["validations"].push_back({{"step", step}, {"accuracy", accuracy}});
  }
  for (const auto& [loss, seconds] : result.steps) {
    report["steps"].push_back({{"loss", loss}, {"seconds", seconds}});
  }
  return report;
}

}  // namespace

std::string EncodeReport(const TrainingResult& result, const v1::Assignment& assignment) {
  return ReportOf(result, assignment).dump(1) + "\n";
}

std::string EncodeReport(const std::vector<InferenceRecord>& ranks,
                         const v1::Assignment& assignment) {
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
  Json report = ReportOf({}, assignment);
  report["inference"] = {{"strategy", assignment.has_halo_parts() ? "halo" : "layerwise"},
                         {"resumed_vertices", assignment.finished_vertices()},
                         {"workers", workers}};
  return report.dump(1) + "\n";
}

}  // namespace cleave
