#pragma once

// Helpers over yaml-cpp for manifests and job files. ParseYaml turns its exceptions into a status.
// No error names the file, so the caller adds that.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "yaml-cpp/yaml.h"

namespace cleave {

// The text of a file of at most 1 MiB.
absl::StatusOr<std::string> ReadYamlText(const std::filesystem::path& path);

// Parses one document of UTF-8, and resolves its merge keys.
absl::StatusOr<YAML::Node> ParseYaml(const std::string& text);

// YAML reads NULL, null and ~ as no value, but a user may mean the word, as a column's name or a
// marker of missing labels. This turns them back into text where they are in a list or are the
// value of `key`. `root` must have been parsed from `text`.
void SpellOutNulls(const YAML::Node& root, std::string_view text, const std::string& key);

// A value, as a message should show it.
std::string Describe(const YAML::Node& node);

// Puts a map's own keys in lower case, in the document itself.
void LowerKeys(const YAML::Node& map);

// The value of `key`. A null node if `map` is not a map, or lacks the key.
YAML::Node Field(const YAML::Node& map, const std::string& key);

// Word reads a value as one string, and Words as one string or a list of them. `key` is for the
// error message.
absl::StatusOr<std::string> Word(const YAML::Node& value, std::string_view key);
absl::StatusOr<std::vector<std::string>> Words(const YAML::Node& value, std::string_view key);

// The error for a key that is not `known`, which lists those, and suggests one only if it is
// close. `prefix`, such as "train.", goes before the key and the suggestion.
absl::Status UnknownKey(std::string_view key, std::span<const std::string> known,
                        std::string_view prefix);

// Refuses a map that has a key twice, or one that is not `known`.
absl::Status CheckKeys(const YAML::Node& map, std::span<const std::string> known,
                       std::string_view prefix = "");

}  // namespace cleave
