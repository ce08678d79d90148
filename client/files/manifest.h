#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/graph/precision.h"

namespace cleave {

// What a manifest says about the files of one entry under `nodes` or `edges`.
struct TableSource {
  std::vector<std::filesystem::path> files;
  std::string type;
  // The names of a text file's columns, if it has no header line.
  std::vector<std::string> columns;
  // The file's own name for "id", "src" and so on, where the manifest gives one.
  std::map<std::string, std::string> column_names;
  // The v1::Split of every row.
  std::optional<int> split;
  bool remove = false;
};

struct VertexSource : TableSource {
  // At most one of these is set.
  std::optional<std::vector<std::string>> feature_columns;
  std::filesystem::path feature_file;
  // The columns of a label that is a row of numbers.
  std::vector<std::string> value_columns;
};

struct EdgeSource : TableSource {
  std::string from;
  std::string to;
  bool undirected = false;
};

struct Manifest {
  std::string text;  // Empty for a folder without dataset.yaml.
  Precision precision = Precision::kFp32;
  std::vector<VertexSource> nodes;
  std::vector<EdgeSource> edges;
};

// As a manifest spells it.
std::string_view PrecisionName(Precision precision);

// `path` is a folder or a dataset.yaml. Patterns are expanded, and every file named exists.
// The changes of an append need no edges.
absl::StatusOr<Manifest> ReadManifest(const std::filesystem::path& path, bool of_changes = false);

}  // namespace cleave
