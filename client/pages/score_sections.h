#pragma once

// The parts of report.html that say how good the model is. Each is empty if the report lacks its
// keys, and throws a JSON exception if they are malformed.

#include <nlohmann/json.hpp>
#include <string>

namespace cleave {

// Every metric on both splits, beside each baseline's.
std::string MetricsTable(const nlohmann::ordered_json& report);

// The precision-recall curves, the scores by class and the confusion matrices.
std::string ScoreDetails(const nlohmann::ordered_json& report);

}  // namespace cleave
