#include "client/files/manifest.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/files/text.h"
#include "client/files/yaml_file.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// The files that match, sorted. Only `pattern` has wildcards, whatever `folder` is called.
std::vector<fs::path> Glob(const fs::path& folder, const std::string& pattern) {
  const fs::path literal = absl::StrReplaceAll(
      folder.string(), {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  glob_t matches{};
  std::vector<fs::path> files;
  if (glob((literal / pattern).c_str(), GLOB_NOSORT, nullptr, &matches) == 0) {
    for (const char* match : std::span(matches.gl_pathv, matches.gl_pathc)) {
      if (IsFile(match)) files.emplace_back(match);
    }
  }
  globfree(&matches);
  std::ranges::sort(files);
  return files;
}

// A folder stands for its parts, without markers such as Spark's _SUCCESS.
std::vector<fs::path> Expand(const fs::path& folder, const std::string& pattern) {
  const fs::path path = folder / pattern;
  if (IsFile(path)) return {path};
  return IsFolder(path) ? Glob(path, "[!_]*") : Glob(folder, pattern);
}

absl::StatusOr<std::string> Word(const YAML::Node& value, std::string_view key) {
  if (value.IsScalar() && !value.Scalar().empty()) return value.Scalar();
  return BadInput("'", key, "' is ", Describe(value), "; it must be a name");
}

absl::Status ReadOptionalWord(const YAML::Node& entry, const std::string& key, std::string& word) {
  if (!entry[key]) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(word, Word(entry[key], key));
  return absl::OkStatus();
}

absl::Status ReadOptionalFlag(const YAML::Node& entry, const std::string& key, bool& flag) {
  if (!entry[key] || YAML::convert<bool>::decode(entry[key], flag)) return absl::OkStatus();
  return BadInput("'", key, "' is ", Describe(entry[key]), "; it must be true or false");
}

// One name, or a list of them.
absl::StatusOr<Names> Words(const YAML::Node& value, std::string_view key) {
  Names words;
  if (!value.IsSequence()) {
    CLEAVE_ASSIGN_OR_RETURN(words.emplace_back(), Word(value, key));
    return words;
  }
  for (const auto& item : value) {
    CLEAVE_ASSIGN_OR_RETURN(words.emplace_back(), Word(item, key));
  }
  return words;
}

absl::Status ReadColumns(const YAML::Node& columns, const Names& roles, TableSource& source) {
  if (columns.IsSequence() && columns.size() > 0) {
    CLEAVE_ASSIGN_OR_RETURN(source.columns, Words(columns, "columns"));
    return absl::OkStatus();
  }
  if (!columns.IsMap()) {
    return BadInput("'columns' is ", Describe(columns),
                    "; it must name every column of a file with no header, as in [", roles[0], ", ",
                    roles[1], "], or map a header's names, as in {", roles[0], ": NAME}");
  }
  CLEAVE_RETURN_IF_ERROR(CheckKeys(columns, roles, "columns."));
  for (const auto& entry : columns) {
    const std::string& role = entry.first.Scalar();
    CLEAVE_ASSIGN_OR_RETURN(source.column_names[role], Word(entry.second, "columns." + role));
  }
  return absl::OkStatus();
}

// Reads the keys that vertex and edge entries share. `roles` are the columns with a meaning.
absl::Status ReadTable(const YAML::Node& entry, const fs::path& folder, const Names& keys,
                       const Names& roles, TableSource& source) {
  if (!entry.IsMap()) {
    return BadInput("is ", Describe(entry), "; it must be a map, such as {file: NAME}");
  }
  for (const std::string& role : roles) {
    if (entry[role] && std::ranges::find(keys, role) == keys.end()) {
      return BadInput("unknown key '", role, "'; did you mean 'columns: {", role, ": NAME}'?");
    }
  }
  CLEAVE_RETURN_IF_ERROR(CheckKeys(entry, keys));
  if (!entry["file"]) return BadInput("key 'file' is missing");
  CLEAVE_ASSIGN_OR_RETURN(const Names patterns, Words(entry["file"], "file"));
  if (patterns.empty()) return BadInput("'file' is an empty list");
  for (const std::string& pattern : patterns) {
    const std::vector<fs::path> files = Expand(folder, pattern);
    if (files.empty()) return BadInput("no file matches ", Printable((folder / pattern).string()));
    source.files.insert(source.files.end(), files.begin(), files.end());
  }
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "type", source.type));
  if (const YAML::Node split = entry["split"]) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string name, Word(split, "split"));
    source.split = ParseSplit(name);
    if (!source.split) {
      return BadInput("'split' is ", Quoted(name),
                      "; it must be train, val or test. Name a column by 'columns: {split: NAME}'");
    }
  }
  CLEAVE_RETURN_IF_ERROR(ReadOptionalFlag(entry, "remove", source.remove));
  return entry["columns"] ? ReadColumns(entry["columns"], roles, source) : absl::OkStatus();
}

absl::Status ReadEntry(const YAML::Node& entry, const fs::path& folder, VertexSource& source) {
  CLEAVE_RETURN_IF_ERROR(
      ReadTable(entry, folder, {"file", "type", "columns", "split", "features", "values", "remove"},
                {"id", "label", "split", "features"}, source));
  if (entry["values"]) {
    CLEAVE_ASSIGN_OR_RETURN(source.value_columns, Words(entry["values"], "values"));
  }
  const YAML::Node features = entry["features"];
  if (const auto mapped = source.column_names.extract("features")) {
    if (features) return BadInput("'features' and 'columns.features' are both given; keep one");
    source.feature_columns = Names{mapped.mapped()};
  }
  if (!features) return absl::OkStatus();
  if (!absl::EndsWithIgnoreCase(features.Scalar(), ".npy")) {
    CLEAVE_ASSIGN_OR_RETURN(source.feature_columns, Words(features, "features"));
    return absl::OkStatus();
  }
  source.feature_file = folder / features.Scalar();
  if (IsFile(source.feature_file)) return absl::OkStatus();
  return BadInput("no file matches ", Printable(source.feature_file.string()));
}

absl::Status ReadEntry(const YAML::Node& entry, const fs::path& folder, EdgeSource& source) {
  CLEAVE_RETURN_IF_ERROR(ReadTable(
      entry, folder, {"file", "type", "columns", "split", "from", "to", "undirected", "remove"},
      {"src", "dst", "type", "weight", "time", "split"}, source));
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "from", source.from));
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "to", source.to));
  return ReadOptionalFlag(entry, "undirected", source.undirected);
}

template <typename Source>
absl::Status ReadEntries(const YAML::Node& root, const std::string& key, const fs::path& folder,
                         std::vector<Source>& sources) {
  const YAML::Node list = root[key];
  if (!list || list.IsNull()) return absl::OkStatus();
  const auto read = [&](const YAML::Node& entry) {
    return Annotate(ReadEntry(entry, folder, sources.emplace_back()),
                    absl::StrCat("entry of '", key, "' on line ", entry.Mark().line + 1));
  };
  if (!list.IsSequence()) return read(list);
  for (const auto& entry : list) CLEAVE_RETURN_IF_ERROR(read(entry));
  return absl::OkStatus();
}

absl::StatusOr<Precision> ReadPrecision(const YAML::Node& value) {
  if (!value) return Precision::kFp32;
  for (const Precision precision : {Precision::kFp32, Precision::kFp16, Precision::kBf16}) {
    if (absl::EqualsIgnoreCase(value.Scalar(), PrecisionName(precision))) return precision;
  }
  return BadInput("'precision' is ", Describe(value), "; it must be fp32, fp16 or bf16");
}

absl::Status ReadYaml(const fs::path& path, Manifest& manifest) {
  CLEAVE_ASSIGN_OR_RETURN(manifest.text, ReadYamlText(path));
  CLEAVE_ASSIGN_OR_RETURN(const YAML::Node root, ParseYaml(manifest.text));
  if (!root.IsMap()) {
    return BadInput("is ", Describe(root), "; it must be a map with the keys 'nodes' and 'edges'");
  }
  CLEAVE_RETURN_IF_ERROR(CheckKeys(root, Names{"nodes", "edges", "precision"}));
  CLEAVE_ASSIGN_OR_RETURN(manifest.precision, ReadPrecision(root["precision"]));
  CLEAVE_RETURN_IF_ERROR(ReadEntries(root, "nodes", path.parent_path(), manifest.nodes));
  CLEAVE_RETURN_IF_ERROR(ReadEntries(root, "edges", path.parent_path(), manifest.edges));
  if (manifest.nodes.empty() && manifest.edges.empty()) {
    return BadInput("names no files under 'nodes' or 'edges'");
  }
  return absl::OkStatus();
}

// Adds the folder's table called `stem`, if it has one.
template <typename Source>
absl::Status FindTable(const fs::path& folder, std::string_view stem,
                       std::vector<Source>& sources) {
  static constexpr std::array<std::string_view, 6> kEndings = {".csv",     ".tsv", ".txt",
                                                               ".parquet", ".pq",  ""};
  std::vector<fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string lower = absl::AsciiStrToLower(entry.path().filename().string());
    std::string_view name = lower;
    if (!absl::ConsumePrefix(&name, stem) || !name.starts_with('.')) continue;
    name = absl::StripSuffix(absl::StripSuffix(name, ".gz"), ".gzip");
    if (std::ranges::find(kEndings, name) != kEndings.end()) found.push_back(entry.path());
  }
  if (error) return BadInput("cannot be read: ", error.message());
  std::ranges::sort(found);
  if (found.size() > 1) {
    return BadInput("has both ", found[0].filename().string(), " and ",
                    found[1].filename().string(), "; remove one, or choose in a dataset.yaml");
  }
  if (!found.empty()) {
    sources.emplace_back().files = Expand(folder, found[0].filename().string());
    if (sources.back().files.empty()) return BadInput(found[0].filename().string(), " is empty");
  } else if (const auto others = Glob(folder, absl::StrCat(stem, ".*")); !others.empty()) {
    return BadInput(Printable(others[0].filename().string()),
                    " is not named as a Parquet, CSV or TSV file, plain or gzipped");
  }
  return absl::OkStatus();
}

absl::Status FindTables(const fs::path& folder, bool of_changes, Manifest& manifest) {
  CLEAVE_RETURN_IF_ERROR(FindTable(folder, "nodes", manifest.nodes));
  CLEAVE_RETURN_IF_ERROR(FindTable(folder, "edges", manifest.edges));
  if (!manifest.edges.empty() || (of_changes && !manifest.nodes.empty())) return absl::OkStatus();
  return BadInput("has no dataset.yaml, and no edges.csv, edges.tsv or edges.parquet");
}

}  // namespace

std::string_view PrecisionName(Precision precision) {
  if (precision == Precision::kFp16) return "fp16";
  return precision == Precision::kBf16 ? "bf16" : "fp32";
}

absl::StatusOr<Manifest> ReadManifest(const fs::path& path, bool of_changes) {
  fs::path yaml = path;
  Manifest manifest;
  if (IsFolder(path)) {
    yaml = path / "dataset.yaml";
    if (!IsFile(yaml)) yaml = path / "dataset.yml";
    if (!IsFile(yaml)) {
      CLEAVE_RETURN_IF_ERROR(
          Annotate(FindTables(path, of_changes, manifest), Printable(path.string())));
      return manifest;
    }
  } else if (IsFile(path) && path.extension() != ".yaml" && path.extension() != ".yml") {
    return BadInput(Printable(path.string()),
                    ": a dataset is a folder or a dataset.yaml, not one of its files");
  }
  CLEAVE_RETURN_IF_ERROR(Annotate(ReadYaml(yaml, manifest), Printable(yaml.string())));
  return manifest;
}

}  // namespace cleave
