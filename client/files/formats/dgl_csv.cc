// DGL's CSVDataset: a meta.yaml that names tables.

#include <cmath>
#include <numeric>

#include "absl/strings/match.h"
#include "client/files/formats/readers.h"
#include "client/files/paths.h"
#include "client/files/yaml_file.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

std::string FieldOr(const YAML::Node& entry, const std::string& key, const std::string& usual) {
  const std::string given = Field(entry, key).Scalar();
  return given.empty() ? usual : given;
}

// DGL's names for the types of a graph that has none.
std::string TypeNamed(const std::string& name) {
  return name == "_V" || name == "_E" ? "" : Printable(name);
}

absl::StatusOr<bool> Has(const Table& table, const std::string& name) {
  CLEAVE_ASSIGN_OR_RETURN(const int column, table.Find(name));
  return column != kNoColumn;
}

absl::Status CheckOneGraph(Table& table, int column) {
  std::optional<std::string> first;
  return table.Scan({column}, [&](const RowBatch& batch) {
    for (size_t row = 0; row < batch.columns[column].ends.size(); ++row) {
      const std::string_view graph = batch.columns[column].Text(row);
      if (!first) first = graph;
      if (graph == first) continue;
      return table.BadCell(batch.row_numbers[row], column,
                           "begins a second graph; Cleave takes one, and no collection of them");
    }
    return absl::OkStatus();
  });
}

// Whether -1 is a class like any other, and not the mark of a row without a label. It is if the
// only other label is 1, or if edges have other negative labels, as ratings do.
absl::StatusOr<bool> MinusOneIsAClass(const TableSource& source) {
  CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(source.files[0]));
  CLEAVE_ASSIGN_OR_RETURN(const int column, table->Find("label"));
  if (column == kNoColumn) return false;
  bool ones = false;
  bool others = false;
  bool negatives = false;
  CLEAVE_RETURN_IF_ERROR(table->Scan({column}, [&](const RowBatch& batch) {
    for (size_t row = 0; row < batch.columns[column].ends.size(); ++row) {
      const std::string_view label = batch.columns[column].Text(row);
      ones = ones || label == "1";
      others = others || !(label.empty() || label == "1" || label == "-1");
      negatives = negatives || (label.starts_with('-') && label != "-1");
    }
    return absl::OkStatus();
  }));
  return (ones && !others) || (source.of_edges && negatives);
}

// What DGL's parser would make of a table's columns, by its first rows.
struct Kinds {
  static absl::StatusOr<Kinds> Of(Table& table) {
    Kinds kinds;
    std::vector<int> columns(table.columns().size());
    std::iota(columns.begin(), columns.end(), 0);
    absl::Status scanned = table.Scan(columns, [&](const RowBatch& batch) {
      for (const int column : columns)
        kinds.Add(table.columns()[column].name, batch.columns[column]);
      return absl::CancelledError();
    });
    if (!scanned.ok() && !absl::IsCancelled(scanned)) return scanned;
    return kinds;
  }

  void Add(const std::string& name, const Cells& cells) {
    bool fractions = false;
    for (size_t row = 0; row < cells.ends.size(); ++row) {
      const double number = ParseNumber(cells.Text(row)).value_or(0);
      fractions |= std::isfinite(number) && !ExactInteger(number);
    }
    const std::string_view first = cells.ends.empty() ? "" : cells.Text(0);
    const bool is_list = absl::StrContains(first, ',') &&
                         first.find_first_not_of("0123456789+-.eE, []()") == std::string_view::npos;
    if (absl::EqualsIgnoreCase(name, "label")) {
      label_has_values = fractions || is_list;
      label_has_lists = is_list;
    } else if (is_list) {
      lists.push_back(name);
    }
  }

  bool label_has_values = false;
  bool label_has_lists = false;
  std::vector<std::string> lists;
};

absl::Status MapMasks(const Table& table, TableSource& source) {
  for (const auto& [role, name] : {std::pair("train_mask", "train_mask"),
                                   {"val_mask", "valid_mask"},
                                   {"val_mask", "val_mask"},
                                   {"test_mask", "test_mask"}}) {
    CLEAVE_ASSIGN_OR_RETURN(const bool present, Has(table, name));
    if (present) source.column_names[role] = name;
  }
  return absl::OkStatus();
}

// Says how the table's labels are read, and which columns are features unless some are `named`.
absl::Status ChooseData(const Table& table, const std::optional<std::vector<std::string>>& named,
                        TableSource& source) {
  CLEAVE_ASSIGN_OR_RETURN(const auto sample, source.Open(source.files[0]));
  CLEAVE_ASSIGN_OR_RETURN(const Kinds kinds, Kinds::Of(*sample));
  if (source.of_edges && kinds.label_has_lists) {
    source.unstored_roles = {"label"};
  } else if (kinds.label_has_values) {
    source.value_columns = {"label"};
  } else {
    CLEAVE_ASSIGN_OR_RETURN(const bool is_class, MinusOneIsAClass(source));
    if (!is_class) source.missing = {"-1"};
  }
  CLEAVE_ASSIGN_OR_RETURN(const bool has_feat, Has(table, "feat"));
  const std::vector<std::string> usual = {has_feat || kinds.lists.empty() ? "feat"
                                                                          : kinds.lists[0]};
  // A type may lack what another has.
  for (const std::string& name : named.value_or(usual)) {
    CLEAVE_ASSIGN_OR_RETURN(const bool present, Has(table, name));
    if (!present && (!named || !source.type.empty())) continue;
    if (!source.feature_columns) source.feature_columns.emplace();
    source.feature_columns->push_back(name);
  }
  if (named && !source.feature_columns) source.feature_columns.emplace();
  source.bare_lists = true;
  source.chose_features = named.has_value();
  return absl::OkStatus();
}

class Meta {
 public:
  Meta(const GraphSource& source, fs::path folder, Manifest& manifest)
      : source_(source), folder_(std::move(folder)), manifest_(manifest) {}

  absl::Status Read(const YAML::Node& root) {
    separator_ = FieldOr(root, "separator", ",");
    if (separator_ == "\\t") separator_ = "\t";
    if (separator_.size() != 1 || separator_.find_first_of("\"\r\n") != std::string::npos) {
      return BadInput("'separator' is ", Quoted(separator_), "; it must be one character");
    }
    for (const char* key : {"node_data", "edge_data"}) {
      if (!Field(root, key).IsSequence()) return BadInput("has no list '", key, "'");
    }
    if (manifest_.nodes.empty()) {
      for (const auto& entry : root["node_data"]) CLEAVE_RETURN_IF_ERROR(AddVertices(entry));
    }
    for (const auto& entry : root["edge_data"]) CLEAVE_RETURN_IF_ERROR(AddEdges(entry));
    return absl::OkStatus();
  }

 private:
  absl::Status SetFile(const YAML::Node& entry, TableSource& table) const {
    CLEAVE_ASSIGN_OR_RETURN(const std::string name, Word(Field(entry, "file_name"), "file_name"));
    table.files = {folder_ / name};
    table.text = {.delimiter = separator_[0], .decimal = DecimalMark::kPoint};
    if (IsFile(table.files[0])) return absl::OkStatus();
    return BadInput("no file matches ", Printable(table.files[0].string()));
  }

  absl::Status AddVertices(const YAML::Node& entry) {
    TableSource& vertices = manifest_.nodes.emplace_back();
    CLEAVE_RETURN_IF_ERROR(SetFile(entry, vertices));
    vertices.type = TypeNamed(Field(entry, "ntype").Scalar());
    vertices.unstored_roles = {"time"};  // To DGL, a column of that name is like any other.
    vertices.column_names["id"] = FieldOr(entry, "node_id_field", "node_id");
    CLEAVE_ASSIGN_OR_RETURN(const auto table, vertices.Open(vertices.files[0]));
    CLEAVE_RETURN_IF_ERROR(MapMasks(*table, vertices));
    CLEAVE_RETURN_IF_ERROR(ChooseData(*table, source_.features, vertices));
    CLEAVE_ASSIGN_OR_RETURN(const int graphs,
                            table->Find(FieldOr(entry, "graph_id_field", "graph_id")));
    if (graphs == kNoColumn) return absl::OkStatus();
    vertices.column_names["graph"] = table->columns()[graphs].name;
    return CheckOneGraph(*table, graphs);
  }

  absl::Status AddEdges(const YAML::Node& entry) {
    EdgeSource& edges = manifest_.edges.emplace_back();
    CLEAVE_RETURN_IF_ERROR(SetFile(entry, edges));
    edges.column_names = {{"src", FieldOr(entry, "src_id_field", "src_id")},
                          {"dst", FieldOr(entry, "dst_id_field", "dst_id")}};
    edges.undirected = source_.undirected;
    CLEAVE_RETURN_IF_ERROR(SetTypes(entry, edges));
    CLEAVE_ASSIGN_OR_RETURN(const auto table, edges.Open(edges.files[0]));
    const std::string graphs = FieldOr(entry, "graph_id_field", "graph_id");
    CLEAVE_ASSIGN_OR_RETURN(const bool has_graphs, Has(*table, graphs));
    if (has_graphs) edges.ignored = {graphs};
    // Masks hold edges out of the graph, which only their labels are a reason for.
    CLEAVE_ASSIGN_OR_RETURN(const bool labelled, Has(*table, "label"));
    if (labelled) CLEAVE_RETURN_IF_ERROR(MapMasks(*table, edges));
    return ChooseData(*table, source_.edge_features, edges);
  }

  static absl::Status SetTypes(const YAML::Node& entry, EdgeSource& edges) {
    if (Field(entry, "etype").IsNull()) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(const auto names, Words(entry["etype"], "etype"));
    if (names.size() != 3) return BadInput("an 'etype' must be [FROM, NAME, TO]");
    edges.from = TypeNamed(names[0]);
    edges.type = TypeNamed(names[1]);
    edges.to = TypeNamed(names[2]);
    return absl::OkStatus();
  }

  const GraphSource& source_;
  const fs::path folder_;
  Manifest& manifest_;
  std::string separator_;
};

absl::Status ReadMeta(const GraphSource& source, const fs::path& yaml, Manifest& manifest) {
  CLEAVE_ASSIGN_OR_RETURN(const std::string text, ReadYamlText(yaml));
  CLEAVE_ASSIGN_OR_RETURN(const YAML::Node root, ParseYaml(text));
  return Meta(source, yaml.parent_path(), manifest).Read(root);
}

}  // namespace

absl::StatusOr<ForeignGraph> OpenDglCsv(const GraphSource& source, Manifest& manifest) {
  const fs::path yaml = IsFolder(source.path) ? source.path / "meta.yaml" : source.path;
  CLEAVE_RETURN_IF_ERROR(Annotate(ReadMeta(source, yaml, manifest), Printable(yaml.string())));
  return ForeignGraph{{yaml}, [](const Sending&) { return absl::OkStatus(); }};
}

}  // namespace cleave
