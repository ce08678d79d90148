#include "worker/service/result_files.h"

#include <array>
#include <nlohmann/json.hpp>

#include "common/rpc/bytes.h"

namespace cleave {

using Json = nlohmann::ordered_json;

std::string EncodeSafetensors(const std::vector<NamedTensor>& tensors) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  std::string data;
  for (const NamedTensor& tensor : tensors) {
    const size_t begin = data.size();
    data += AsBytes(tensor.values);
    header[tensor.name] = {
        {"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {begin, data.size()}}};
  }
  std::string text = header.dump();
  // So that readers can map the tensors in place.
  text.resize((text.size() + 7) / 8 * 8, ' ');
  return absl::StrCat(AsBytes(std::array<uint64_t, 1>{text.size()}), text, data);
}

std::string EncodeReport(const TrainingResult& result, const std::vector<std::string>& classes,
                         bool text_classes, int64_t recoveries) {
  const Counters& counters = result.counters;
  Json report = {{"metrics", Json::object()},
                 {"classes", Json::array()},
                 {"counters",
                  {{"sampled_edges", counters.sampled_edges},
                   {"feature_rows_loaded", counters.feature_rows_loaded},
                   {"bytes_exchanged", counters.bytes_exchanged}}},
                 {"recoveries", recoveries},
                 {"best_step", result.best_step},
                 {"validations", Json::array()},
                 {"steps", Json::array()}};
  const Predictions& predictions = result.predictions;
  if (predictions.validation_accuracy) {
    report["metrics"]["val"]["accuracy"] = *predictions.validation_accuracy;
  }
  if (predictions.test_accuracy) report["metrics"]["test"]["accuracy"] = *predictions.test_accuracy;
  for (const std::string& name : classes) {
    report["classes"].push_back(text_classes ? Json(name) : Json(std::stoll(name)));
  }
  for (const auto& [step, accuracy] : result.validations) {
    report["validations"].push_back({{"step", step}, {"accuracy", accuracy}});
  }
  for (const auto& [loss, seconds] : result.steps) {
    report["steps"].push_back({{"loss", loss}, {"seconds", seconds}});
  }
  return report.dump(1) + "\n";
}

}  // namespace cleave
