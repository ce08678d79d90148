// GraphBolt's OnDiskDataset: a metadata.yaml that names arrays.

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/files/formats/matrix.h"
#include "client/files/formats/numbered_graph.h"
#include "client/files/formats/readers.h"
#include "client/files/paths.h"
#include "client/files/yaml_file.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

class Metadata {
 public:
  Metadata(GraphSource source, const fs::path& yaml) : source_(std::move(source)), files_{yaml} {}

  absl::Status Read() {
    CLEAVE_ASSIGN_OR_RETURN(const std::string text, ReadYamlText(files_[0]));
    CLEAVE_ASSIGN_OR_RETURN(const YAML::Node root, ParseYaml(text));
    if (!Field(root, "graph_topology").IsNull()) {
      return BadInput("is preprocessed, and its graph ", kPickled, "Import the folder above it");
    }
    CLEAVE_RETURN_IF_ERROR(ForEach(Field(root, "graph"), "nodes", &Metadata::AddVertices));
    CLEAVE_RETURN_IF_ERROR(ForEach(Field(root, "graph"), "edges", &Metadata::AddEdges));
    if (graph_.vertices.empty()) return BadInput("has no list 'graph.nodes'");
    CLEAVE_RETURN_IF_ERROR(ForEach(Field(root, "graph"), "feature_data", &Metadata::AddUnused));
    CLEAVE_RETURN_IF_ERROR(ForEach(root, "feature_data", &Metadata::AddFeature));
    CLEAVE_ASSIGN_OR_RETURN(const YAML::Node task, ChooseTask(Field(root, "tasks")));
    for (const auto& [split, key] : {std::pair(v1::SPLIT_TRAIN, "train_set"),
                                     {v1::SPLIT_VAL, "validation_set"},
                                     {v1::SPLIT_TEST, "test_set"}}) {
      split_ = split;
      CLEAVE_RETURN_IF_ERROR(ForEach(task, key, &Metadata::AddSet));
    }
    return absl::OkStatus();
  }

  absl::Status Send(const Sending& sending) const {
    NumberedGraph graph = graph_;
    CLEAVE_RETURN_IF_ERROR(graph.ChooseFeatures(source_, /*or_all=*/true, sending.note));
    for (const NumberedGraph::Vertices& vertices : graph.vertices) {
      for (const auto& feature : vertices.features)
        CLEAVE_RETURN_IF_ERROR(CheckNotPickled(feature.rows));
    }
    if (!unused_.empty()) sending.note("not used: " + absl::StrJoin(unused_, ", "));
    return graph.Send(sending);
  }

  const std::vector<fs::path>& files() const { return files_; }
  bool MayLabelEdges() const {
    return std::ranges::any_of(graph_.edges,
                               [](const auto& edges) { return edges.labels.has_value(); });
  }

 private:
  absl::Status ForEach(const YAML::Node& map, const std::string& key,
                       absl::Status (Metadata::*add)(const YAML::Node&)) {
    const YAML::Node list = Field(map, key);
    if (list.IsNull()) return absl::OkStatus();
    if (!list.IsSequence())
      return BadInput("'", key, "' is ", Describe(list), "; it must be a list");
    for (const auto& entry : list) {
      CLEAVE_RETURN_IF_ERROR(
          Annotate((this->*add)(entry),
                   absl::StrCat("entry of '", key, "' on line ", entry.Mark().line + 1)));
    }
    return absl::OkStatus();
  }

  static std::string TypeOf(const YAML::Node& entry) {
    return Printable(Field(entry, "type").Scalar());
  }

  static absl::Status CheckNotPickled(const Input& input) {
    if (input.name().ends_with(".npy")) return absl::OkStatus();
    return BadInput(
        input.name(), ": is no .npy file. One in the format 'torch' ", kPickled,
        "If you trust it, convert it with numpy.save(NEW, torch.load(OLD).numpy()), and "
        "give metadata.yaml the new path and 'format: numpy'");
  }

  absl::StatusOr<Input> FileOf(const YAML::Node& entry) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string name, Word(Field(entry, "path"), "path"));
    const fs::path path = files_[0].parent_path() / name;
    if (!IsFile(path)) return BadInput("no file matches ", Printable(path.string()));
    files_.push_back(path);
    return Input(path);
  }

  absl::StatusOr<NumberedGraph::Vertices*> VerticesOf(const YAML::Node& entry) {
    if (NumberedGraph::Vertices* vertices = graph_.Find(TypeOf(entry))) return vertices;
    return BadInput("'graph.nodes' has no type ", Quoted(TypeOf(entry)));
  }

  absl::Status AddVertices(const YAML::Node& entry) {
    const std::optional<int64_t> count = ParseWholeNumber(Field(entry, "num").Scalar());
    if (!count) return BadInput("'num' is ", Describe(Field(entry, "num")), "; it must be a count");
    graph_.vertices.push_back({TypeOf(entry), *count, Printable(files_[0].string())});
    return absl::OkStatus();
  }

  absl::Status AddEdgesOfType(const std::string& type, const Input& ends) {
    const std::vector<std::string> names = absl::StrSplit(type.empty() ? "::" : type, ':');
    if (names.size() != 3) return BadInput("'type' is ", Quoted(type), "; it must be FROM:NAME:TO");
    graph_.edges.push_back({names[1], names[0], names[2], ends});
    return absl::OkStatus();
  }

  absl::Status AddEdges(const YAML::Node& entry) {
    CLEAVE_ASSIGN_OR_RETURN(const Input ends, FileOf(entry));
    const bool csv = Field(entry, "format").Scalar() == "csv";
    if (!csv) CLEAVE_RETURN_IF_ERROR(CheckNotPickled(ends));
    CLEAVE_RETURN_IF_ERROR(AddEdgesOfType(TypeOf(entry), ends));
    graph_.edges.back().by_column = !csv;
    return absl::OkStatus();
  }

  absl::Status AddUnused(const YAML::Node& entry) {
    unused_.push_back(
        Printable(Field(entry, "domain").Scalar() + " feature " + Field(entry, "name").Scalar()));
    return absl::OkStatus();
  }

  absl::Status AddEdgeFeature(const YAML::Node& entry) {
    const auto edges = std::ranges::find_if(graph_.edges, [&](const NumberedGraph::Edges& own) {
      return TypeOf(entry) ==
             (own.type.empty() ? "" : absl::StrJoin({own.from, own.type, own.to}, ":"));
    });
    // A graph is of use without its edges' data, so what cannot be read is only noted.
    if (edges == graph_.edges.end() || !Field(entry, "path").Scalar().ends_with(".npy")) {
      CLEAVE_RETURN_IF_ERROR(AddUnused(entry));
      unused_.back() += edges == graph_.edges.end() ? " (of an unknown type)" : " (no .npy file)";
      return absl::OkStatus();
    }
    CLEAVE_ASSIGN_OR_RETURN(const std::string name, Word(Field(entry, "name"), "name"));
    CLEAVE_ASSIGN_OR_RETURN(const Input rows, FileOf(entry));
    if (name == "label" || name == "labels") {
      CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(rows));
      if (matrix->width() != 1) return AddUnused(entry);
      edges->labels = rows;
    } else {
      edges->features.push_back({Printable(name), rows});
    }
    return absl::OkStatus();
  }

  absl::Status AddFeature(const YAML::Node& entry) {
    const std::string domain = Field(entry, "domain").Scalar();
    if (domain == "edge") return AddEdgeFeature(entry);
    if (domain == "graph") return AddUnused(entry);
    if (domain != "node")
      return BadInput("'domain' is ", Quoted(domain), "; it must be node, edge or graph");
    CLEAVE_ASSIGN_OR_RETURN(const std::string name, Word(Field(entry, "name"), "name"));
    CLEAVE_ASSIGN_OR_RETURN(NumberedGraph::Vertices * vertices, VerticesOf(entry));
    CLEAVE_ASSIGN_OR_RETURN(const Input rows, FileOf(entry));
    if (name != "label" && name != "labels") {
      vertices->features.push_back({Printable(name), rows});
      return absl::OkStatus();
    }
    vertices->labels = rows;
    return CheckNotPickled(rows);
  }

  // Null for none.
  absl::StatusOr<YAML::Node> ChooseTask(const YAML::Node& tasks) const {
    const size_t count = tasks.IsSequence() ? tasks.size() : 0;
    std::vector<std::string> names;
    for (size_t i = 0; i < count; ++i) {
      names.push_back(Field(tasks[i], "name").Scalar());
      if (source_.split.empty() ? count == 1 : source_.split == names.back()) return tasks[i];
    }
    if (source_.split == "none" || (source_.split.empty() && count == 0)) return YAML::Node();
    names.emplace_back("none");
    return BadInput("in a dataset.yaml's 'graph: {file: PATH, split: TASK}', TASK must be one of ",
                    Printable(absl::StrJoin(names, ", ")));
  }

  absl::Status AddSetArray(const YAML::Node& entry) {
    const std::string name = Field(entry, "name").Scalar();
    const bool seeds = name == "seeds" || name == "seed_nodes" || name == "node_pairs";
    if (!seeds && name != "labels") return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(const Input array, FileOf(entry));
    (seeds ? seeds_ : labels_) = array;
    return CheckNotPickled(array);
  }

  absl::Status AddSet(const YAML::Node& entry) {
    seeds_ = labels_ = std::nullopt;
    CLEAVE_RETURN_IF_ERROR(ForEach(entry, "data", &Metadata::AddSetArray));
    if (!seeds_) return BadInput("'data' has no array named 'seeds'");
    const Input seeds = *seeds_;
    CLEAVE_ASSIGN_OR_RETURN(const auto rows, Matrix::Open(seeds));
    if (rows->width() != 2) {
      CLEAVE_ASSIGN_OR_RETURN(NumberedGraph::Vertices * vertices, VerticesOf(entry));
      vertices->subsets.push_back({split_, seeds, labels_});
      return absl::OkStatus();
    }
    // The training edges are the graph's own, so their list can only add labels.
    if (split_ == v1::SPLIT_TRAIN && !labels_) return absl::OkStatus();
    CLEAVE_RETURN_IF_ERROR(AddEdgesOfType(TypeOf(entry), seeds));
    graph_.edges.back().split = split_;
    graph_.edges.back().labels = labels_;
    return absl::OkStatus();
  }

  GraphSource source_;
  std::vector<fs::path> files_;  // The metadata first.
  NumberedGraph graph_;
  std::vector<std::string> unused_;
  // Of the set being read.
  v1::Split split_ = v1::SPLIT_UNSPECIFIED;
  std::optional<Input> seeds_;
  std::optional<Input> labels_;
};

}  // namespace

absl::StatusOr<ForeignGraph> OpenGraphBolt(const GraphSource& source, Manifest& /*manifest*/) {
  const fs::path yaml = IsFolder(source.path) ? source.path / "metadata.yaml" : source.path;
  Metadata metadata(source, yaml);
  CLEAVE_RETURN_IF_ERROR(Annotate(metadata.Read(), Printable(yaml.string())));
  return ForeignGraph{metadata.files(), std::bind_front(&Metadata::Send, metadata), "",
                      metadata.MayLabelEdges()};
}

}  // namespace cleave
