// OGB's folder, or its zip: `raw` holds the graph as CSV or .npz, and `split` its splits.

#include <array>
#include <ranges>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/files/formats/matrix.h"
#include "client/files/formats/numbered_graph.h"
#include "client/files/formats/readers.h"
#include "client/files/line_reader.h"
#include "client/files/paths.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// By path from the folder that holds `raw`, without ".gz".
using Tree = std::map<std::string, Input>;

constexpr std::array kMarks = {"edge.csv", "triplet-type-list.csv", "data.npz",
                               "edge_index_dict.npz"};

std::string Key(std::string_view path) { return std::string(absl::StripSuffix(path, ".gz")); }

// What lies in `folder` or below it, by the rest of its path.
Tree Below(const Tree& tree, const std::string& folder) {
  Tree below;
  for (auto entry = tree.lower_bound(folder);
       entry != tree.end() && entry->first.starts_with(folder); ++entry) {
    below.emplace(entry->first.substr(folder.size()), entry->second);
  }
  return below;
}

void AddFolder(const fs::path& folder, const std::string& prefix, Tree& tree, ForeignGraph& graph) {
  for (const FileEntry& entry : ListFolder(folder)) {
    const std::string path = prefix + entry.path.filename().string();
    // A link to a folder could lead in a circle.
    if (std::error_code remote; entry.is_folder && !fs::is_symlink(entry.path, remote)) {
      AddFolder(entry.path, path + "/", tree, graph);
    } else if (entry.is_file) {
      tree.emplace(Key(path), Input(entry.path));
      graph.files.push_back(entry.path);
    }
  }
}

// Sets `folder` to the one in the archive that holds `raw`.
absl::StatusOr<Tree> TreeOfZip(const fs::path& path, fs::path& folder) {
  CLEAVE_ASSIGN_OR_RETURN(const Tree members, Input(path).Members());
  Tree tree;
  for (const auto& [name, member] : members) tree.emplace(Key(name), member);
  for (const std::string_view name : tree | std::views::keys) {
    for (const char* mark : kMarks) {
      std::string_view root = name;
      if (!absl::ConsumeSuffix(&root, absl::StrCat("raw/", mark))) continue;
      folder = absl::StripSuffix(root, "/");
      return Below(tree, std::string(root));
    }
  }
  return BadInput(Printable(path.string()),
                  ": has no folder 'raw' as OGB writes it; unzip any other archive first");
}

absl::StatusOr<std::vector<std::vector<std::string>>> ReadNames(const Input& input) {
  constexpr size_t kMostRows = 1 << 16;
  CLEAVE_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(input));
  std::vector<std::vector<std::string>> rows;
  while (rows.size() <= kMostRows) {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) return rows;
    if (!lines.line().empty()) rows.push_back(absl::StrSplit(lines.line(), ','));
  }
  return lines.BadLine("is past the limit of ", kMostRows, " rows");
}

absl::Status ManyGraphs(const Input& input) {
  return BadInput(input.name(),
                  ": must have one row; Cleave takes one graph, and no collection of them");
}

absl::StatusOr<int64_t> ReadCount(const Input& input) {
  CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(input));
  std::vector<double> counts;
  CLEAVE_RETURN_IF_ERROR(matrix->Read(2, counts).status());
  if (counts.size() != 1) return ManyGraphs(input);
  if (const auto count = ExactInteger(counts[0])) return *count;
  return BadInput(input.name(), ": ", counts[0], " is not a count");
}

// Whether it is one of the datasets to which OGB's own loader adds reverse edges. That loader names
// folders as in "ogbl_collab". The names in OGB's archives are common words, so they count only
// beside its release note.
bool IsUndirectedDataset(const fs::path& folder, bool has_release_note) {
  static constexpr std::array kByLoader = {"ogbn_products", "ogbn_proteins", "ogbl_ppa",
                                           "ogbl_collab", "ogbl_ddi"};
  static constexpr std::array kInArchives = {"products", "proteins", "ppassoc", "collab", "ddi"};
  const std::string name = absl::StrReplaceAll(PlainName(folder).string(), {{"-", "_"}});
  return std::ranges::count(kByLoader, name) > 0 ||
         (has_release_note && std::ranges::count(kInArchives, name) > 0);
}

class OgbReader {
 public:
  OgbReader(GraphSource source, Tree tree, const Sending& sending)
      : source_(std::move(source)), tree_(std::move(tree)), sending_(sending) {}

  absl::Status Send() {
    CLEAVE_RETURN_IF_ERROR(OpenArchives());
    if (tree_.contains("raw/edge_index_dict.npz")) {
      CLEAVE_RETURN_IF_ERROR(ReadTypedArrays());
    } else if (tree_.contains("raw/triplet-type-list.csv")) {
      CLEAVE_RETURN_IF_ERROR(ReadTypedTables());
    } else {
      CLEAVE_RETURN_IF_ERROR(ReadPlain());
    }
    CLEAVE_RETURN_IF_ERROR(graph_.ChooseFeatures(source_, /*or_all=*/false, sending_.note));
    CLEAVE_RETURN_IF_ERROR(ReadSplit());
    if (!sending_.undirected && !source_.direction_stated) {
      sending_.note(
          "OGB's files do not say whether edges go both ways. Those of products, "
          "proteins, ppa, collab and ddi do, and need --undirected, or 'undirected: true' in a "
          "dataset.yaml");
    }
    return graph_.Send(sending_);
  }

 private:
  // An .npz file becomes a folder of arrays.
  absl::Status OpenArchives() {
    for (const auto& [name, input] : Below(tree_, "raw/")) {
      if (!name.ends_with(".npz")) continue;
      CLEAVE_ASSIGN_OR_RETURN(const Tree arrays, input.Members());
      for (const auto& [key, array] : arrays) {
        tree_.emplace(absl::StrCat("raw/", name, "/", absl::StripSuffix(key, ".npy")), array);
      }
    }
    return absl::OkStatus();
  }

  std::optional<Input> Find(const std::string& name) const {
    return tree_.contains(name) ? std::optional(tree_.at(name)) : std::nullopt;
  }

  absl::StatusOr<Input> Require(const std::string& name) const {
    if (tree_.contains(name)) return tree_.at(name);
    return BadInput(Printable(source_.path.string()), ": has no ", Printable(name),
                    name.ends_with(".csv") ? ".gz" : "");
  }

  absl::Status AddVertices(const std::string& type, const std::string& count_file) {
    CLEAVE_ASSIGN_OR_RETURN(const Input counts, Require(count_file));
    CLEAVE_ASSIGN_OR_RETURN(const int64_t count, ReadCount(counts));
    graph_.vertices.push_back({Printable(type), count, counts.name()});
    return absl::OkStatus();
  }

  // `file` is named as in "node-feat.csv" or "node_year_dict", if it holds something of each
  // vertex.
  void AddAttribute(std::string_view file, const Input& rows) {
    if (!absl::ConsumePrefix(&file, "node_") && !absl::ConsumePrefix(&file, "node-")) return;
    const std::string name = Printable(absl::StripSuffix(file.substr(0, file.find('.')), "_dict"));
    if (name == "label") {
      graph_.vertices.back().labels = rows;
    } else if (!absl::StrContains(file, '/')) {
      graph_.vertices.back().features.push_back({name, rows});
    }
  }

  absl::Status AddEdges(const std::vector<std::string>& triplet, const std::string& ends_file,
                        const std::string& count_file) {
    CLEAVE_ASSIGN_OR_RETURN(const Input ends, Require(ends_file));
    if (triplet.size() != 3)
      return BadInput(ends.name(), ": its type is not HEAD___RELATION___TAIL");
    CLEAVE_ASSIGN_OR_RETURN(const Input counts, Require(count_file));
    CLEAVE_ASSIGN_OR_RETURN(const int64_t count, ReadCount(counts));
    graph_.edges.push_back({Printable(triplet[1]), Printable(triplet[0]), Printable(triplet[2]),
                            ends,
                            /*by_column=*/!ends_file.ends_with(".csv"), count});
    return AddEdgeAttributes(EdgeAttributesOf(ends_file), graph_.edges.back());
  }

  // By name: the files such as "edge-feat.csv" beside `ends_file`, or its type's arrays in archives
  // such as "edge_feat_dict.npz". A graph without types has its labels in "edge-label.npz".
  Tree EdgeAttributesOf(const fs::path& ends_file) const {
    Tree found;
    const auto add = [&](std::string_view file, const Input& rows) {
      if (!absl::ConsumePrefix(&file, "edge_") && !absl::ConsumePrefix(&file, "edge-")) return;
      const std::string_view name = absl::StripSuffix(file.substr(0, file.find('.')), "_dict");
      if (name != "index") found.emplace(Printable(name), rows);
    };
    if (ends_file.parent_path().filename() != "edge_index_dict.npz") {
      for (const auto& [file, rows] : Below(tree_, ends_file.parent_path().string() + "/")) {
        if (!absl::StrContains(file, '/') && !file.ends_with(".npz")) add(file, rows);
      }
      if (const auto labels = Find("raw/edge-label.npz/edge_label"))
        found.emplace("label", *labels);
      return found;
    }
    for (const auto& [path, rows] : Below(tree_, "raw/")) {
      std::string_view file = path;
      if (absl::ConsumeSuffix(&file, ".npz/" + ends_file.filename().string())) add(file, rows);
    }
    return found;
  }

  // An attribute has a role by its name, if it is one number an edge. The others may be features.
  static absl::Status AddEdgeAttributes(Tree attributes, NumberedGraph::Edges& edges) {
    std::optional<Input> relations;
    for (const auto& [name, role] : {std::pair("weight", &edges.weights),
                                     {"year", &edges.times},
                                     {"time", &edges.times},
                                     {"timestamp", &edges.times},
                                     {"reltype", &relations},
                                     {"label", &edges.labels}}) {
      if (*role || !attributes.contains(name)) continue;
      CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(attributes.at(name)));
      if (matrix->width() == 1) *role = attributes.extract(name).mapped();
    }
    // In a typed graph it only repeats each file's type.
    if (edges.type.empty()) edges.relations = relations;
    for (const auto& [name, rows] : attributes) edges.features.push_back({name, rows});
    return absl::OkStatus();
  }

  absl::Status ReadPlain() {
    const bool arrays = tree_.contains("raw/data.npz");
    const std::string folder = arrays ? "raw/data.npz/" : "raw/";
    CLEAVE_RETURN_IF_ERROR(
        AddVertices("", folder + (arrays ? "num_nodes_list" : "num-node-list.csv")));
    for (const auto& [file, rows] : Below(tree_, folder)) AddAttribute(file, rows);
    if (arrays) graph_.vertices.back().labels = Find("raw/node-label.npz/node_label");
    return AddEdges({"", "", ""}, folder + (arrays ? "edge_index" : "edge.csv"),
                    folder + (arrays ? "num_edges_list" : "num-edge-list.csv"));
  }

  absl::Status ReadTypedArrays() {
    const std::string counts = "raw/num_nodes_dict.npz/";
    const Tree raw = Below(tree_, "raw/");
    for (const auto& [type, count] : Below(tree_, counts)) {
      CLEAVE_RETURN_IF_ERROR(AddVertices(type, counts + type));
      for (const auto& [path, rows] : raw) {
        std::string_view file = path;
        if (absl::ConsumeSuffix(&file, ".npz/" + type)) AddAttribute(file, rows);
      }
    }
    const std::string ends = "raw/edge_index_dict.npz/";
    for (const auto& [type, array] : Below(tree_, ends)) {
      CLEAVE_RETURN_IF_ERROR(
          AddEdges(absl::StrSplit(type, "___"), ends + type, "raw/num_edges_dict.npz/" + type));
    }
    return absl::OkStatus();
  }

  absl::Status ReadTypedTables() {
    CLEAVE_ASSIGN_OR_RETURN(const Input counts, Require("raw/num-node-dict.csv"));
    CLEAVE_ASSIGN_OR_RETURN(const auto table, ReadNames(counts));
    if (table.size() != 2 || table[0].size() != table[1].size()) return ManyGraphs(counts);
    for (size_t i = 0; i < table[0].size(); ++i) {
      const std::string& type = table[0][i];
      const std::optional<int64_t> count = ParseWholeNumber(table[1][i]);
      if (!count) return BadInput(counts.name(), ": ", Quoted(table[1][i]), " is not a count");
      graph_.vertices.push_back({Printable(type), *count, counts.name()});
      for (const char* folder : {"raw/node-feat/", "raw/node-label/"}) {
        for (const auto& [file, rows] : Below(tree_, folder + type + "/")) AddAttribute(file, rows);
      }
    }
    CLEAVE_ASSIGN_OR_RETURN(const auto triplets, ReadNames(tree_.at("raw/triplet-type-list.csv")));
    for (const auto& triplet : triplets) {
      const std::string folder = "raw/relations/" + absl::StrJoin(triplet, "___");
      CLEAVE_RETURN_IF_ERROR(
          AddEdges(triplet, folder + "/edge.csv", folder + "/num-edge-list.csv"));
    }
    return absl::OkStatus();
  }

  // Empty for none.
  absl::StatusOr<std::string> ChooseSplit() const {
    std::set<std::string> names;
    for (const auto& [path, input] : Below(tree_, "split/")) {
      if (absl::StrContains(path, '/')) names.insert(path.substr(0, path.find('/')));
    }
    if (names.contains(source_.split)) return source_.split;
    if (source_.split == "none" || (source_.split.empty() && names.empty())) return "";
    if (source_.split.empty() && names.size() == 1) return *names.begin();
    names.insert("none");
    return BadInput(
        Printable(source_.path.string()),
        ": in a dataset.yaml's 'graph: {file: PATH, split: NAME}', NAME must be one of ",
        Printable(absl::StrJoin(names, ", ")));
  }

  absl::Status ReadSplit() {
    CLEAVE_ASSIGN_OR_RETURN(const std::string name, ChooseSplit());
    if (name.empty()) return absl::OkStatus();
    const Tree files = Below(tree_, "split/" + name + "/");
    bool any = false;
    for (const auto& [split, file] : {std::pair(v1::SPLIT_TRAIN, "train.csv"),
                                      {v1::SPLIT_VAL, "valid.csv"},
                                      {v1::SPLIT_VAL, "val.csv"},
                                      {v1::SPLIT_TEST, "test.csv"}}) {
      for (NumberedGraph::Vertices& vertices : graph_.vertices) {
        const auto found = files.find(vertices.type.empty() ? file : vertices.type + "/" + file);
        if (found == files.end()) continue;
        any = true;
        CLEAVE_ASSIGN_OR_RETURN(const auto listed, Matrix::Open(found->second));
        const bool triples =
            vertices.type.empty() && !graph_.edges.empty() && graph_.edges.front().relations;
        if (listed->width() != (triples ? 3 : 2) || !vertices.type.empty()) {
          if (triples && listed->width() == 2) {
            return BadInput(
                listed->name(),
                ": the graph's edges have relations, so each row must be head, relation, tail");
          }
          vertices.subsets.push_back({split, found->second});
        } else if (split != v1::SPLIT_TRAIN) {
          // The training edges are the graph's own.
          graph_.edges.push_back({.type = "",
                                  .from = "",
                                  .to = "",
                                  .ends = found->second,
                                  .split = split,
                                  .triples = triples});
        }
      }
    }
    if (any) return absl::OkStatus();
    for (const auto& [path, input] : files) {
      if (!path.ends_with(".pt")) continue;
      return BadInput(
          input.name(), ": ", kPickled,
          "If you trust it, load it with torch.load, and save each split's vertices, or "
          "its edges as pairs (with relations: head, relation, tail), beside it (or in a folder "
          "named for the vertex type): "
          "numpy.savetxt('valid.csv', rows, fmt='%d', delimiter=','), and likewise train "
          "and test. 'graph: {split: none}' in a dataset.yaml does without");
    }
    return Require("split/" + name + "/train.csv").status();
  }

  const GraphSource source_;
  Tree tree_;
  const Sending& sending_;
  NumberedGraph graph_;
};

}  // namespace

bool IsOgbRaw(const fs::path& folder) {
  const bool other = IsFile(folder / "edge.csv") && !IsFile(folder / "num-node-list.csv");
  return !other && std::ranges::any_of(kMarks, [&](const std::string& mark) {
    return IsFile(folder / mark) || IsFile(folder / (mark + ".gz"));
  });
}

absl::StatusOr<ForeignGraph> OpenOgb(const GraphSource& source, Manifest& /*manifest*/) {
  ForeignGraph graph;
  Tree tree;
  fs::path folder;
  bool has_release_note = false;
  if (IsFolder(source.path)) {
    const fs::path raw = IsFolder(source.path / "raw") ? source.path / "raw" : source.path;
    AddFolder(raw, "raw/", tree, graph);
    AddFolder(raw == source.path ? raw / ".." / "split" : source.path / "split", "split/", tree,
              graph);
    folder = raw / "..";
    has_release_note = !Expand(folder, "RELEASE_v*.txt").empty();
    folder = (IsUri(folder) ? folder : fs::absolute(folder)).lexically_normal().parent_path();
    std::ranges::sort(graph.files);
    for (const std::string& path : tree | std::views::keys) graph.layout += path + "\n";
  } else {
    graph.files = {source.path};
    CLEAVE_ASSIGN_OR_RETURN(tree, TreeOfZip(source.path, folder));
    has_release_note = !Below(tree, "RELEASE_v").empty();
  }
  const bool undirected = !source.direction_stated && IsUndirectedDataset(folder, has_release_note);
  if (undirected) graph.layout += "undirected\n";
  graph.may_label_edges = std::ranges::any_of(tree | std::views::keys, [](const std::string& path) {
    // An archive of arrays is not opened to find out.
    return absl::StrContains(path, "edge-label") || absl::StrContains(path, "edge_label") ||
           path == "raw/data.npz";
  });
  graph.send = [source, tree, undirected](Sending sending) {
    sending.undirected |= undirected;
    return OgbReader(source, tree, sending).Send();
  };
  return graph;
}

}  // namespace cleave
