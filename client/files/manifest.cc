#include "client/files/manifest.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/files/columns.h"
#include "client/files/decoder.h"
#include "client/files/paths.h"
#include "client/files/refusals.h"
#include "client/files/table_formats.h"
#include "client/files/text.h"
#include "client/files/yaml_file.h"
#include "common/columns/columns.h"
#include "common/columns/times.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

absl::Status ReadOptionalWord(const YAML::Node& entry, const std::string& key, std::string& word) {
  if (!entry[key]) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(word, Word(entry[key], key));
  return absl::OkStatus();
}

absl::Status ReadOptionalFlag(const YAML::Node& entry, const std::string& key, bool& flag) {
  if (!entry[key] || YAML::convert<bool>::decode(entry[key], flag)) return absl::OkStatus();
  return BadInput("'", key, "' is ", Describe(entry[key]), "; it must be true or false");
}

absl::Status ReadColumns(const YAML::Node& columns, const Names& roles, TableSource& source) {
  if (columns.IsSequence() && columns.size() > 0) {
    CLEAVE_ASSIGN_OR_RETURN(source.text.columns, Words(columns, "columns"));
    return absl::OkStatus();
  }
  if (!columns.IsMap()) {
    return BadInput("'columns' is ", Describe(columns),
                    "; it must name every column of a file with no header, as in [", roles[0], ", ",
                    roles[1], "], or map a header's names, as in {", roles[0], ": NAME}");
  }
  LowerKeys(columns);
  CLEAVE_RETURN_IF_ERROR(CheckKeys(columns, roles, "columns."));
  for (const auto& entry : columns) {
    const std::string& role = entry.first.Scalar();
    if (role == "split" && entry.second.IsSequence()) {
      CLEAVE_ASSIGN_OR_RETURN(source.split_columns, Words(entry.second, "columns.split"));
      if (source.split_columns.empty()) return BadInput("'columns.split' is an empty list");
      continue;
    }
    CLEAVE_ASSIGN_OR_RETURN(source.column_names[role], Word(entry.second, "columns." + role));
  }
  return absl::OkStatus();
}

// `names` are those of the enum's three values, in order.
template <typename Enum>
absl::Status ReadOptionalChoice(const YAML::Node& entry, const std::string& key, const Names& names,
                                Enum& choice) {
  if (!entry[key]) return absl::OkStatus();
  const auto name = std::ranges::find(names, absl::AsciiStrToLower(entry[key].Scalar()));
  if (name == names.end()) {
    return BadInput("'", key, "' is ", Describe(entry[key]), "; it must be ", names[0], ", ",
                    names[1], " or ", names[2]);
  }
  choice = static_cast<Enum>(name - names.begin());
  return absl::OkStatus();
}

absl::Status ReadTextOptions(const YAML::Node& entry, TextOptions& options) {
  CLEAVE_RETURN_IF_ERROR(
      ReadOptionalChoice(entry, "quotes", {"doubled", "backslash", "none"}, options.quotes));
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "encoding", options.encoding));
  if (!options.encoding.empty()) CLEAVE_RETURN_IF_ERROR(Decoder::Open(options.encoding).status());
  if (const YAML::Node skip = entry["skip"]) {
    options.skip = ParseWholeNumber(skip.Scalar());
    if (options.skip.value_or(-1) < 0) {
      return BadInput("'skip' is ", Describe(skip), "; it must be a count of lines");
    }
  }
  if (const YAML::Node delimiter = entry["delimiter"]) {
    const std::string& text = delimiter.Scalar();
    const bool tab = text == "tab" || text == "\t" || text == "\\t";
    if (!tab && (text.size() != 1 || !absl::StrContains(",;|: ", text[0]))) {
      return BadInput("'delimiter' is ", Describe(delimiter),
                      R"(; it must be tab, ",", ";", "|", ":" or " ")");
    }
    options.delimiter = tab ? '\t' : text[0];
  }
  if (const YAML::Node decimal = entry["decimal"]) {
    const std::string& text = decimal.Scalar();
    if (text == "point" || text == ".") options.decimal = DecimalMark::kPoint;
    if (text == "comma" || text == ",") options.decimal = DecimalMark::kComma;
    if (!options.decimal) {
      return BadInput("'decimal' is ", Describe(decimal), "; it must be point or comma");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadTextRoles(const YAML::Node& entry, TableSource& source) {
  if (!entry["text"]) return absl::OkStatus();
  const Names known = source.of_edges ? Names{"src", "dst", "id", "label"} : Names{"id", "label"};
  CLEAVE_ASSIGN_OR_RETURN(source.text_roles, Words(entry["text"], "text"));
  for (const std::string& role : source.text_roles) {
    if (std::ranges::count(known, role) > 0) continue;
    return BadInput("'text' has ", Quoted(role), "; it takes ",
                    absl::StrJoin(known.begin(), known.end() - 1, ", "), " and ", known.back());
  }
  return absl::OkStatus();
}

absl::Status AddFiles(const fs::path& folder, const std::string& pattern, TableSource& source) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path path, ResolvePath(pattern, folder));
  const std::vector<fs::path> files = IsUri(pattern) ? Expand(path) : Expand(folder, pattern);
  // A file that is named outright is read wherever it lies.
  if (files != std::vector{path}) {
    std::set<fs::path> folders;
    if (IsFolder(path)) folders.insert(path);
    for (const fs::path& file : files) folders.insert(file.parent_path());
    CLEAVE_RETURN_IF_ERROR(CheckPlainParts(folders));
  }
  if (files.empty()) {
    return IsFolder(path) ? BadInput(Printable(path.string()), " is empty")
                          : BadInput("no file matches ", Printable(path.string()));
  }
  if (IsFolder(path)) source.folders.push_back(path);
  source.files.insert(source.files.end(), files.begin(), files.end());
  return absl::OkStatus();
}

// Reads the keys that say where an entry's files are and how they are laid out. `keys` and `roles`
// are those that it may have besides the ones that vertices and edges share.
absl::Status ReadTable(const YAML::Node& entry, const fs::path& folder, Names keys, Names roles,
                       TableSource& source) {
  keys.insert(keys.end(), {"file", "type", "columns", "split", "features", "values", "missing",
                           "remove", "kinds", "text_model", "skip", "delimiter", "decimal",
                           "quotes", "encoding", "text", "ignore"});
  roles.insert(roles.end(), {"id", "label", "split", "features"});
  roles.insert(roles.end(), kMaskRoles.begin(), kMaskRoles.end());
  if (!entry.IsMap()) {
    return BadInput("is ", Describe(entry), "; it must be a map, such as {file: NAME}");
  }
  LowerKeys(entry);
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
    CLEAVE_RETURN_IF_ERROR(AddFiles(folder, pattern, source));
  }
  CLEAVE_RETURN_IF_ERROR(ReadTextOptions(entry, source.text));
  CLEAVE_RETURN_IF_ERROR(ReadTextRoles(entry, source));
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "type", source.type));
  if (entry["ignore"]) {
    CLEAVE_ASSIGN_OR_RETURN(source.ignored, Words(entry["ignore"], "ignore"));
  }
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

absl::Status ReadKinds(const YAML::Node& entry, TableSource& source) {
  if (const YAML::Node kinds = entry["kinds"]) {
    if (!kinds.IsMap()) {
      return BadInput("'kinds' is ", Describe(kinds),
                      "; it must be a map, such as {zip: category}");
    }
    for (const auto& column : kinds) {
      CLEAVE_ASSIGN_OR_RETURN(const std::string name, Word(column.first, "a key of kinds"));
      const auto kind = KindNamed(column.second.IsScalar() ? column.second.Scalar() : "");
      if (!kind) {
        return BadInput("the kind of ", Quoted(name), " is ", Describe(column.second),
                        "; it must be number, category, text, timestamp or vector");
      }
      if (!source.kinds.emplace(name, *kind).second)
        return BadInput("'kinds' has ", Quoted(name), " twice");
    }
  }
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "text_model", source.text_model));
  if (source.text_model.empty() ||
      std::ranges::count(source.kinds | std::views::values, v1::Column::KIND_TEXT) > 0) {
    return absl::OkStatus();
  }
  return BadInput("'text_model' needs the columns to embed, as in 'kinds: {NAME: text}'");
}

absl::Status ReadLabelsAndFeatures(const YAML::Node& entry, const fs::path& folder,
                                   TableSource& source) {
  if (entry["values"]) {
    CLEAVE_ASSIGN_OR_RETURN(source.value_columns, Words(entry["values"], "values"));
  }
  if (entry["missing"]) {
    CLEAVE_ASSIGN_OR_RETURN(source.missing, Words(entry["missing"], "missing"));
  }
  CLEAVE_RETURN_IF_ERROR(ReadKinds(entry, source));
  const YAML::Node features = entry["features"];
  // A list of features leaves out every other column, but not the time.
  const bool only_time = source.ignored.size() == 1 && HasName(source.ignored, "time");
  if (features && entry["ignore"] && !only_time)
    return BadInput("'features' and 'ignore' are both given; keep one");
  if (const auto mapped = source.column_names.extract("features")) {
    if (features) return BadInput("'features' and 'columns.features' are both given; keep one");
    source.feature_columns = Names{mapped.mapped()};
  }
  if (!features) return absl::OkStatus();
  if (!absl::EndsWithIgnoreCase(features.Scalar(), ".npy")) {
    CLEAVE_ASSIGN_OR_RETURN(source.feature_columns, Words(features, "features"));
    return absl::OkStatus();
  }
  CLEAVE_ASSIGN_OR_RETURN(source.feature_file, ResolvePath(features.Scalar(), folder));
  if (IsFile(source.feature_file)) return absl::OkStatus();
  return BadInput("no file matches ", Printable(source.feature_file.string()));
}

absl::Status ReadReferences(const YAML::Node& references, TableSource& source) {
  if (!references) return absl::OkStatus();
  if (!references.IsMap()) {
    return BadInput(
        "'references' is ", Describe(references),
        "; it must map each key column to a vertex type, as in {customer_id: customer}");
  }
  Names names;
  for (const auto& reference : references) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string name, Word(reference.first, "a key of references"));
    if (HasName(names, name)) return BadInput("'references' has ", Quoted(name), " twice");
    names.push_back(name);
    CLEAVE_ASSIGN_OR_RETURN(source.references[name].type,
                            Word(reference.second, "references." + Printable(name)));
  }
  return absl::OkStatus();
}

absl::Status ReadTimeFrom(const YAML::Node& entry, TableSource& source) {
  if (!entry["time_from"]) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const std::string column, Word(entry["time_from"], "time_from"));
  if (source.column_names.contains("time")) {
    return BadInput("'time_from' and 'columns.time' are both given; keep one");
  }
  for (const std::string& name : source.references | std::views::keys) {
    if (absl::EqualsIgnoreCase(name, column)) source.time_from = name;
  }
  if (!source.time_from.empty()) return absl::OkStatus();
  return BadInput("'time_from' is ", Quoted(column),
                  "; it must be one of the key columns under 'references'. To read the time from a "
                  "column of this table, say 'columns: {time: NAME}'");
}

absl::Status ReadVertexEntry(const YAML::Node& entry, const fs::path& folder, TableSource& source) {
  CLEAVE_RETURN_IF_ERROR(
      ReadTable(entry, folder, {"references", "time_from", "generate_ids"}, {"time"}, source));
  CLEAVE_RETURN_IF_ERROR(ReadLabelsAndFeatures(entry, folder, source));
  CLEAVE_RETURN_IF_ERROR(ReadReferences(entry["references"], source));
  CLEAVE_RETURN_IF_ERROR(ReadTimeFrom(entry, source));
  CLEAVE_RETURN_IF_ERROR(ReadOptionalFlag(entry, "generate_ids", source.generates_ids));
  if (source.generates_ids && source.column_names.contains("id")) {
    return BadInput("'generate_ids' and 'columns.id' are both given; keep one");
  }
  if (source.generates_ids && source.remove) {
    return BadInput("'remove' needs the rows' ids, so it does not go with 'generate_ids'");
  }
  const auto time = source.column_names.find("time");
  if (time == source.column_names.end() || MayBeTime(source, time->second)) return absl::OkStatus();
  return BadInput("'columns' makes ", Quoted(time->second),
                  " the time, so 'kinds' cannot give it another kind than timestamp");
}

// The columns of a table of targets that have no role often tell what happened next, so none is
// a feature.
void MarkAsTargets(TableSource& source) {
  source.of_targets = true;
  source.feature_columns.emplace();
  source.chose_features = false;
}

absl::Status ReadTargetsEntry(const YAML::Node& entry, const fs::path& folder,
                              TableSource& source) {
  CLEAVE_RETURN_IF_ERROR(ReadTable(entry, folder, {}, {"time"}, source));
  if (entry["features"] || source.column_names.contains("features")) {
    return BadInput("targets have no features; put those in a table under 'nodes', with a time");
  }
  CLEAVE_RETURN_IF_ERROR(ReadLabelsAndFeatures(entry, folder, source));
  MarkAsTargets(source);
  return absl::OkStatus();
}

absl::Status ReadEdgeEntry(const YAML::Node& entry, const fs::path& folder, EdgeSource& source) {
  CLEAVE_RETURN_IF_ERROR(ReadTable(entry, folder, {"from", "to", "undirected", "unknown"},
                                   {"src", "dst", "type", "weight", "time"}, source));
  CLEAVE_RETURN_IF_ERROR(ReadLabelsAndFeatures(entry, folder, source));
  if (source.value_columns.size() > 1) {
    return BadInput("'values' has ", source.value_columns.size(), " names; an edge has one value");
  }
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "from", source.from));
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "to", source.to));
  CLEAVE_RETURN_IF_ERROR(
      ReadOptionalChoice(entry, "unknown", {"error", "drop", "add"}, source.unknown));
  source.heeds_header = !source.text.columns.empty() && !entry["undirected"];
  return ReadOptionalFlag(entry, "undirected", source.undirected);
}

absl::Status ReadGraphEntry(const YAML::Node& entry, const fs::path& folder, GraphSource& source) {
  if (entry.IsMap()) {
    LowerKeys(entry);
    CLEAVE_RETURN_IF_ERROR(CheckKeys(
        entry, Names{"file", "format", "undirected", "split", "features", "edge_features"},
        "graph."));
  }
  CLEAVE_ASSIGN_OR_RETURN(const std::string file,
                          Word(entry.IsMap() ? Field(entry, "file") : entry, "graph.file"));
  CLEAVE_ASSIGN_OR_RETURN(source.path, ResolvePath(file, folder));
  if (!entry.IsMap()) return absl::OkStatus();
  if (entry["features"]) {
    CLEAVE_ASSIGN_OR_RETURN(source.features, Words(entry["features"], "features"));
  }
  if (entry["edge_features"]) {
    CLEAVE_ASSIGN_OR_RETURN(source.edge_features, Words(entry["edge_features"], "edge_features"));
  }
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "format", source.format));
  CLEAVE_RETURN_IF_ERROR(ReadOptionalWord(entry, "split", source.split));
  source.direction_stated = entry["undirected"].IsDefined();
  return ReadOptionalFlag(entry, "undirected", source.undirected);
}

template <typename Reader, typename Source>
absl::Status ReadEntries(const YAML::Node& root, const std::string& key, const fs::path& folder,
                         const Reader& read_entry, std::vector<Source>& sources) {
  const YAML::Node list = root[key];
  if (!list || list.IsNull()) return absl::OkStatus();
  const auto read = [&](const YAML::Node& entry) {
    return Annotate(read_entry(entry, folder, sources.emplace_back()),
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
  LowerKeys(root);
  SpellOutNulls(root, manifest.text, "missing");
  CLEAVE_RETURN_IF_ERROR(CheckKeys(root, Names{"nodes", "edges", "targets", "graph", "precision"}));
  CLEAVE_ASSIGN_OR_RETURN(manifest.precision, ReadPrecision(root["precision"]));
  const fs::path folder = path.parent_path();
  CLEAVE_RETURN_IF_ERROR(ReadEntries(root, "nodes", folder, ReadVertexEntry, manifest.nodes));
  CLEAVE_RETURN_IF_ERROR(ReadEntries(root, "edges", folder, ReadEdgeEntry, manifest.edges));
  CLEAVE_RETURN_IF_ERROR(ReadEntries(root, "targets", folder, ReadTargetsEntry, manifest.targets));
  if (root["graph"]) {
    return ReadGraphEntry(root["graph"], folder, manifest.graph.emplace());
  }
  if (manifest.nodes.empty() && manifest.edges.empty() && manifest.targets.empty()) {
    return BadInput("names no files under 'nodes' or 'edges'");
  }
  return absl::OkStatus();
}

template <typename Source>
absl::Status FindTable(const fs::path& folder, std::string_view stem, std::vector<Source>& sources,
                       Names& notes) {
  CLEAVE_ASSIGN_OR_RETURN(const TableFiles files, FindTableFiles(folder, stem));
  Source source;
  absl::Status usable;
  for (const fs::path& path : files.found) {
    if (IsFolder(path)) CLEAVE_RETURN_IF_ERROR(CheckPlainParts({path}));
    usable.Update(AddFiles(folder, path.filename().string(), source));
  }
  if (stem == "nodes" && files.in_parts) {
    // A graph needs no vertex table, so other things may well have such names.
    if (usable.ok()) {
      const auto table = source.Open(source.files[0]);
      usable = table.ok() ? (*table)->Require("id").status() : table.status();
    }
    if (!usable.ok()) {
      notes.push_back(absl::StrCat("not read as vertices: ", usable.message()));
      return absl::OkStatus();
    }
  }
  CLEAVE_RETURN_IF_ERROR(usable);
  if (!files.passed_over.empty()) {
    notes.push_back(Printable(files.passed_over[0].string()) +
                    ": not read; 'file: PATTERN' in a dataset.yaml reads several files");
  }
  if (!files.found.empty()) sources.push_back(std::move(source));
  return absl::OkStatus();
}

// Many datasets come with some other file of this name, so one that does not fit is only noted.
void FindTargets(const fs::path& folder, Manifest& manifest) {
  absl::Status usable = FindTable(folder, "targets", manifest.targets, manifest.notes);
  for (TableSource& source : manifest.targets) {
    MarkAsTargets(source);
    const auto table = source.Open(source.files[0]);
    usable = table.ok() ? FindRoles(**table, source).status() : table.status();
  }
  if (usable.ok()) return;
  manifest.targets.clear();
  manifest.notes.push_back(absl::StrCat("not read as targets: ", usable.message()));
}

void NoteFolders(const TableSource& source, Names& notes) {
  for (const fs::path& folder : source.folders) {
    const std::vector<fs::path> others = PlainSubfolders(folder);
    if (!others.empty())
      notes.push_back(Printable(others[0].string()) +
                      ": not read, since it is not named KEY=VALUE");
  }
  const fs::path& first = source.files.front();
  if (IsPartition(first.parent_path()) && source.PartitionOf(first).empty()) {
    notes.push_back(Printable(first.parent_path().string()) +
                    ": its name is no column; it would be if 'file' named the folder above it");
  }
}

absl::Status FindTables(const fs::path& folder, bool of_changes, Manifest& manifest) {
  CLEAVE_RETURN_IF_ERROR(FindTable(folder, "nodes", manifest.nodes, manifest.notes));
  CLEAVE_RETURN_IF_ERROR(FindTable(folder, "edges", manifest.edges, manifest.notes));
  FindTargets(folder, manifest);
  const bool has_vertices = !manifest.nodes.empty() || !manifest.targets.empty();
  if (!manifest.edges.empty() || (of_changes && has_vertices)) return absl::OkStatus();
  return BadInput(
      "has no dataset.yaml, and no edges.csv, edges.tsv or edges.parquet; nor is it a folder of "
      "OGB's, DGL's or GraphBolt's. For tables with keys, 'cleave init' writes a dataset.yaml");
}

}  // namespace

Names TableSource::RequiredRoles() const {
  if (of_edges) return {"src", "dst"};
  if (of_targets) return {"id", "time"};
  return generates_ids ? Names() : Names{"id"};
}

std::optional<v1::Column::Kind> TableSource::KindOf(std::string_view name) const {
  for (const auto& [column, kind] : kinds) {
    if (absl::EqualsIgnoreCase(column, name)) return kind;
  }
  return std::nullopt;
}

const v1::Column* TableSource::StoredTime() const { return TimeColumn(stored_columns); }

absl::StatusOr<std::unique_ptr<Table>> TableSource::Open(const fs::path& file) const {
  TextOptions options = text;
  for (const std::string& role : RequiredRoles()) {
    options.required.push_back(column_names.contains(role) ? column_names.at(role) : role);
  }
  for (const auto& [name, key] : references) {
    if (generates_ids && !key.inherited) options.required.push_back(name);
  }
  CLEAVE_ASSIGN_OR_RETURN(auto table, Table::Open(file, options));
  const auto values = PartitionOf(file);
  return values.empty() ? std::move(table) : WithConstants(std::move(table), values);
}

std::map<std::string, std::string> TableSource::PartitionOf(const fs::path& file) const {
  for (const fs::path& folder : folders) {
    if (auto values = PartitionValues(folder, file); !values.empty()) return values;
  }
  return {};
}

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
    if (!IsFile(yaml)) yaml.clear();
  } else if (IsUri(path) && !IsFile(path)) {
    return BadInput("no file matches ", Printable(path.string()));
  } else if (IsFile(path) && path.extension() != ".yaml" && path.extension() != ".yml") {
    return BadInput(Printable(path.string()),
                    ": a dataset is a folder or a dataset.yaml, not one of its files. For a graph "
                    "in one file, give --format snap, metis or mtx");
  }
  CLEAVE_RETURN_IF_ERROR(
      yaml.empty() ? Annotate(FindTables(path, of_changes, manifest), Printable(path.string()))
                   : Annotate(ReadYaml(yaml, manifest), Printable(yaml.string())));
  for (const TableSource& source : manifest.nodes) NoteFolders(source, manifest.notes);
  for (const TableSource& source : manifest.edges) NoteFolders(source, manifest.notes);
  for (const TableSource& source : manifest.targets) NoteFolders(source, manifest.notes);
  return manifest;
}

}  // namespace cleave
