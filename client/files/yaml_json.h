#pragma once

// Converts between YAML and JSON, for values whose types Cleave cannot know, such as the arguments
// of a Python module. Each scalar has the type that its spelling gives it in Python: 4, 4.0, "4",
// true and null all differ.

#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "yaml-cpp/yaml.h"

namespace cleave {

// Keys are text, and keep their case. `key` names the value in error messages.
absl::StatusOr<nlohmann::json> YamlToJson(const YAML::Node& value, const std::string& key);

// Writes flow style, which both YamlToJson and PyYAML read back as `value`.
void EmitJson(const nlohmann::json& value, YAML::Emitter& out);

// The fewest digits that read back as `value`. YAML 1.1 readers take "5e-04" for a string, so a
// small exponent is written out and a large one follows a point.
std::string ShortestForm(double value);

}  // namespace cleave
